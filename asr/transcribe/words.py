"""The words stage: from a window's timed tokens to timed words, and from those to segments of about a sentence."""

import math
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from asr.align.acoustics import running_scores
from asr.align.edges import word_times
from asr.align.words import WordTokens
from asr.audio.windows import FRAME_SECONDS
from asr.families.base.model import SpeechModel
from asr.judge.decoded import Decoded
from asr.judge.language import sentence_language
from asr.text.normalise import UNSPACED
from asr.text.punctuation import ends_clause, ends_sentence
from asr.text.tokenizer import Tokenizer
from asr.transcript import Segment, Word

MAX_SEGMENT_SECONDS = 12.0  # a longer sentence is split, so that a line stays easy to read and to find
LONG_PAUSE = 1.0  # seconds; it ends a segment even where the model wrote no full stop
# Where a long sentence is split, each in seconds of pause that it is worth:
CLAUSE_BONUS = 0.5  # for a comma, where a reader expects the break
OFF_CENTRE_PENALTY = 1.5  # for each length of the sentence from its middle, so that no scrap is cut off


def compression_ratio(text: str) -> float:
    """High for text that repeats itself."""
    return len(encoded := text.encode(errors="replace")) / len(zlib.compress(encoded))


def floored(seconds: float) -> float:
    """Down to the millisecond, so that no time passes the end of the recording."""
    return math.floor(seconds * 1000 + 1e-6) / 1000


def timed_words(decoded: Decoded, groups: Sequence[WordTokens], after: float = 0.0) -> list[Word]:
    """On the recording's clock. No word reaches into the window's first `after` seconds, or skipped speech."""
    if not groups:
        return []
    window, hypothesis, skipped, words = decoded.window, decoded.hypothesis, decoded.skipped, list[Word]()
    times = word_times(groups, decoded.pieces, hypothesis.times, running_scores(window, [(0.0, after), *skipped]))
    earliest = max([after, *(end + FRAME_SECONDS for start, end in skipped if start <= 0)])
    latest = min((start - FRAME_SECONDS for start, _ in skipped if start > 0), default=window.seconds)
    for group, span in zip(groups, times, strict=True):
        start, end = (floored(window.start + min(max(time, earliest), latest)) for time in span)
        # Fine-tuned models often begin without a space, which would join this window's first word to the last one's.
        text = group.text if words or group.text[0].isspace() or UNSPACED.search(group.text) else f" {group.text}"
        words.append(Word(text, start, end, round(min(hypothesis.probability(group), 1.0), 4)))
    return words


def window_segments(decoded: Decoded, temperature: float, model: str) -> list[Segment]:
    """The segments are not numbered yet."""
    hypothesis, groups = decoded.hypothesis, decoded.words
    words, ratio = timed_words(decoded, groups), compression_ratio(decoded.text)
    return [
        Segment(
            id=0,
            start=words[first].start,
            end=words[last - 1].end,
            text=(text := "".join(word.word for word in words[first:last])),
            tokens=hypothesis.tokens[groups[first].first : groups[last - 1].end],
            words=words[first:last],
            temperature=temperature,
            avg_logprob=hypothesis.mean_score,
            compression_ratio=ratio,
            no_speech_prob=decoded.no_speech,
            language=sentence_language(text, decoded.tokenizer, decoded.language),
            channel=decoded.window.channel,
            model=model or None,
        )
        for first, last in sentences(words)
    ]


def plain_segment(number: int, words: Sequence[Word], model: SpeechModel) -> Segment:
    """Of words that come from no single window."""
    return replace(with_words(scored_segment(number, words), words, model.tokenizer), model=model.name or None)


def scored_segment(number: int, words: Sequence[Word]) -> Segment:
    """Without tokens."""
    score = sum(math.log(max(word.probability, 1e-4)) for word in words) / len(words)
    text = "".join(word.word for word in words)
    return Segment(number, words[0].start, words[-1].end, text, [], [*words], 0, score, compression_ratio(text), 0)


def with_words(segment: Segment, words: Sequence[Word], tokenizer: Tokenizer | None) -> Segment:
    """Its scores stay."""
    text = "".join(word.word for word in words)
    tokens = [token for word in words for part in tokenizer.spell(word.word) for token in part] if tokenizer else []
    return replace(segment, start=words[0].start, end=words[-1].end, text=text, tokens=tokens, words=[*words])


def sentences(words: Sequence[Word]) -> Iterator[tuple[int, int]]:
    """Ranges of words, cut at the ends of sentences and at long pauses, and again wherever one runs too long."""
    cuts = [
        index
        for index, (word, following) in enumerate(pairwise(words), start=1)
        if ends_sentence(word.word) or following.start - word.end > LONG_PAUSE
    ]
    for first, last in pairwise([0, *cuts, len(words)] if words else []):
        yield from _shortened(words, first, last)


def _shortened(words: Sequence[Word], first: int, last: int) -> Iterator[tuple[int, int]]:
    start, end = words[first].start, words[last - 1].end
    if end - start <= MAX_SEGMENT_SECONDS or last - first < 2:
        yield first, last
        return

    def score(cut: int) -> float:
        pause = words[cut].start - words[cut - 1].end
        off_centre = abs(words[cut].start - (start + end) / 2) / (end - start)
        return pause + CLAUSE_BONUS * ends_clause(words[cut - 1].word) - OFF_CENTRE_PENALTY * off_centre

    cut = max(range(first + 1, last), key=score)
    yield from _shortened(words, first, cut)
    yield from _shortened(words, cut, last)
