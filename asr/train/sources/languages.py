"""The language of each clip of a corpus that a model of many languages is fine-tuned on."""

import logging
import random
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress

from asr.data.clips import Clip
from asr.errors import UsageError
from asr.text.identify import text_languages
from asr.text.tokenizer import Tokenizer

_VOTING_CLIPS = 48  # since a single short or accented clip can mislead
_MIN_VOTES = 3  # for a further language

Listen = Callable[[Sequence[Clip]], Sequence[str | None]]  # the language that the model hears in each

logger = logging.getLogger(__name__)


def clip_languages(clips: Sequence[Clip], asked: Sequence[str], tokenizer: Tokenizer, listen: Listen) -> list[str]:
    """Its row's, or else the one among the corpus's languages that its text is in."""
    if len(asked) == 1:
        return [asked[0]] * len(clips)
    codes = {name: _code(name, tokenizer) for name in {clip.utterance.language for clip in clips}}
    stated = [codes[clip.utterance.language] for clip in clips]
    for clip, code in zip(clips, stated, strict=True):
        if asked and code and code not in asked:
            raise UsageError(f"{clip.utterance.origin}: is in {code}, which --language does not list")
    unstated = [clip for clip, code in zip(clips, stated, strict=True) if not code]
    possible = tuple(sorted({*filter(None, stated), *(asked or _detected(unstated, listen))}))
    try:
        found = [code or _of_text(clip, possible) for clip, code in zip(clips, stated, strict=True)]
    except ValueError as error:
        raise UsageError(f"texts in {', '.join(possible)} cannot be told apart; add a language column") from error
    counts = ", ".join(f"{count} in {code}" for code, count in Counter(found).most_common())
    logger.info("clips: %s%s", counts, "" if asked else "; if that is wrong, give --language")
    return found


def _code(name: str | None, tokenizer: Tokenizer) -> str | None:
    with suppress(UsageError):
        return tokenizer.check_language(name) if name else None
    return None


def _detected(clips: Sequence[Clip], listen: Listen) -> set[str]:
    """An accent misleads the model, so a further language counts only for clips whose text is in it too."""
    if not clips:
        return set()
    some = random.Random(0).sample(clips, min(len(clips), _VOTING_CLIPS))
    heard = [(clip, code) for clip, code in zip(some, listen(some), strict=True) if code]
    if not heard:
        raise UsageError("the model hears no speech to tell the language by; give --language")
    ((main, _),), votes = Counter(code for _, code in heard).most_common(1), Counter[str]()
    for clip, code in heard:
        with suppress(ValueError):  # a language whose text cannot be identified
            votes[code] += code != main and _of_text(clip, (main, code)) == code
    return {main, *(code for code, count in votes.items() if count >= _MIN_VOTES)}


def _of_text(clip: Clip, codes: tuple[str, ...]) -> str:
    odds = text_languages(clip.utterance.text.lower(), codes) if len(codes) > 1 else {codes[0]: 1.0}
    return max(odds, key=odds.__getitem__)
