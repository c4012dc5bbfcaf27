"""Mends sentences that are broken where two windows meet.

A model ends each window with a full stop and begins the next with a capital. So where the cut fell in a short pause,
a few seconds across it are decoded too, and that bridge says how the two words at the seam are written.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from asr.audio.windows import FRAME_SECONDS, WINDOWS, Window
from asr.text.borrowing import Parts
from asr.text.normalise import fold
from asr.text.punctuation import MARKS, ends_sentence
from asr.text.tokenizer import Tokenizer
from asr.transcribe.segments import sentences, with_words
from asr.transcribe.transcript import Segment, Word


@dataclass(frozen=True)
class SeamConfig:
    """In seconds."""

    max_pause: float = 0.6  # by the VAD; a longer one seldom falls in mid-phrase, and each bridge costs time
    before: float = 4.0
    after: float = 3.0
    tolerance: float = 0.4  # between the times of one word in two decodings


SEAMS = SeamConfig()


def meet(first: Window, second: Window) -> bool:
    return abs(first.start + first.seconds - second.start) < FRAME_SECONDS / 2


def bridge_between(first: Window, second: Window) -> Window | None:
    """Of two windows that meet."""
    tail, head = first.between(first.seconds - SEAMS.before, first.seconds), second.between(0, SEAMS.after)
    is_speech = [np.append(each > WINDOWS.duration_threshold, True) for each in (tail.speech[::-1], head.speech)]
    if sum(map(np.argmax, is_speech)) * FRAME_SECONDS > SEAMS.max_pause:
        return None
    return replace(tail.extended(head.samples, head.speech), channel=first.channel, seam=second.start)


def mended(first: Segment, second: Segment, bridge: Sequence[Word], tokenizer: Tokenizer) -> list[Segment]:
    """The last segment before a seam and the first after it, as one sentence if they are one. `bridge` may be empty."""
    last, following = first.words[-1], second.words[0]
    own, next_parts = Parts.of(last.word), Parts.of(following.word)
    pair = _across(last, following, bridge)
    if first.language != second.language:
        return [first, second]
    if pair and not ends_sentence(pair[0].word):
        marks, next_parts = Parts.of(pair[0].word).closing, next_parts.cased_as(Parts.of(pair[1].word))
    elif own.closing == "." and next_parts.spelling.islower() and not pair:
        marks = ","  # the second window heard that it began in mid-sentence
    else:
        return [first, second]
    if own.spelling and (ends_sentence(last.word) or not own.closing):
        closing = "".join(c for c in own.closing if c not in MARKS) + "".join(c for c in marks if c in MARKS)
        last = replace(last, word="".join(own._replace(closing=closing)))
    words = [*first.words[:-1], last, replace(following, word="".join(next_parts)), *second.words[1:]]
    return [with_words(first if a < len(first.words) else second, words[a:b], tokenizer) for a, b in sentences(words)]


def _across(last: Word, following: Word, bridge: Sequence[Word]) -> tuple[Word, Word] | None:
    """The bridge's two words at the seam, if it heard either of them as the windows did."""

    def distance(pair: tuple[Word, Word]) -> float:
        return abs(pair[1].start - following.start) + (_key(pair[1]) != _key(following)) * SEAMS.tolerance / 2

    alike = (pair for pair in pairwise(bridge) if _key(pair[0]) == _key(last) or _key(pair[1]) == _key(following))
    return min((pair for pair in alike if distance(pair) <= SEAMS.tolerance), key=distance, default=None)


def _key(word: Word) -> str:
    return fold(word.word)
