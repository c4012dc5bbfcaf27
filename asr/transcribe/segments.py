"""From a decoded window to timed words, and from those to segments of about a sentence."""

import math
import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from asr.align.path import token_boundaries
from asr.align.words import group_words, without_pauses
from asr.audio.windows import Window
from asr.search.lattice import Hypothesis
from asr.text.normalise import UNSPACED
from asr.text.tokenizer import Tokenizer
from asr.transcribe.transcript import Segment, Word

_SENTENCE_END = re.compile(r"[.!?…。！？।؟][\"'”’»)\]」』]*$")
_CLAUSE_END = re.compile(r"[,;:，、；،][\"'”’»)]*$")
_ABBREVIATION = re.compile(r"\s*([A-Z]|[A-Z][bcdfghj-np-tv-xz]{1,2}|(\w\.)+\w)\.")  # J., Mrs., a.m.
_MAX_SEGMENT_SECONDS = 12.0
_LONG_PAUSE_SECONDS = 1.5


@dataclass(frozen=True)
class DecodedWindow:
    window: Window
    hypothesis: Hypothesis
    no_speech_probability: float


def compression_ratio(text: str) -> float:
    """High for text that repeats itself."""
    return len(text.encode()) / len(zlib.compress(text.encode()))


def window_segments(decoded: DecodedWindow, tokenizer: Tokenizer, frame_seconds: float, heat: float) -> list[Segment]:
    """The segments are not numbered yet. `heat` is the temperature that the window was decoded at."""
    window, hypothesis = decoded.window, decoded.hypothesis
    groups = group_words([tokenizer.piece(token) for token in hypothesis.tokens])
    attention = hypothesis.attention[:, : math.ceil(window.seconds / frame_seconds)].numpy()
    times = np.minimum(token_boundaries(attention) * frame_seconds, window.seconds).tolist()
    words: list[Word] = []
    for group in groups:
        start, end = without_pauses(times[group.first], times[group.spoken_end], window.speech)
        probability = float(np.exp(hypothesis.scores[group.first : group.spoken_end]).mean())
        # Rounded down, so that no time passes the end of the recording.
        start, end = (math.floor((window.start + time) * 1000 + 1e-6) / 1000 for time in (start, end))
        # Fine-tuned models often begin without a space, which would join this window's first word to the last one's.
        text = group.text if words or group.text[0].isspace() or UNSPACED.search(group.text) else f" {group.text}"
        words.append(Word(text, start, end, round(min(probability, 1.0), 4)))
    ratio = compression_ratio(tokenizer.decode(hypothesis.tokens))
    return [
        Segment(
            id=0,
            start=words[first].start,
            end=words[last - 1].end,
            text="".join(word.word for word in words[first:last]),
            tokens=hypothesis.tokens[groups[first].first : groups[last - 1].end],
            words=words[first:last],
            temperature=heat,
            avg_logprob=hypothesis.mean_score,
            compression_ratio=ratio,
            no_speech_prob=decoded.no_speech_probability,
        )
        for first, last in sentences(words)
    ]


def sentences(words: Sequence[Word]) -> Iterator[tuple[int, int]]:
    """Ranges of words, cut at the ends of sentences and at long pauses, and again wherever one runs too long."""
    cuts = [
        index
        for index, (word, following) in enumerate(pairwise(words), start=1)
        if (_SENTENCE_END.search(word.word) and not _ABBREVIATION.fullmatch(word.word))
        or following.start - word.end > _LONG_PAUSE_SECONDS
    ]
    for first, last in pairwise([0, *cuts, len(words)] if words else []):
        yield from _shortened(words, first, last)


def _shortened(words: Sequence[Word], first: int, last: int) -> Iterator[tuple[int, int]]:
    start, end = words[first].start, words[last - 1].end
    if end - start <= _MAX_SEGMENT_SECONDS or last - first < 2:
        yield first, last
        return

    def merit(cut: int) -> float:
        pause = words[cut].start - words[cut - 1].end
        off_centre = abs(words[cut].start - (start + end) / 2) / (end - start)
        return pause + 0.5 * bool(_CLAUSE_END.search(words[cut - 1].word)) - 1.5 * off_centre

    cut = max(range(first + 1, last), key=merit)
    yield from _shortened(words, first, cut)
    yield from _shortened(words, cut, last)
