"""Mends sentences that are broken where two windows meet.

A model ends each window with a full stop and begins the next with a capital. So where the cut fell in a short pause,
a few seconds across it are decoded too, and that bridge says how the two words at the seam are written.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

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


def bridge_between(first: Window, second: Window) -> Window | None:
    if abs(first.start + first.seconds - second.start) > FRAME_SECONDS / 2:
        return None
    tail, head = first.between(first.seconds - SEAMS.before, first.seconds), second.between(0, SEAMS.after)
    is_speech = [np.append(each > WINDOWS.duration_threshold, True) for each in (tail.speech[::-1], head.speech)]
    if sum(map(np.argmax, is_speech)) * FRAME_SECONDS > SEAMS.max_pause:
        return None
    return replace(tail.extended(head.samples, head.speech), channel=first.channel, seam=second.start)


def mended(first: Segment, second: Segment, bridge: Sequence[Word], tokenizer: Tokenizer) -> list[Segment]:
    """The last segment before a seam and the first after it, as one sentence if the bridge has them so."""
    last, following = first.words[-1], second.words[0]
    gaps = [
        abs(word.start - following.start) + (_key(word) != _key(following)) * SEAMS.tolerance / 2 for word in bridge
    ]
    place = min(range(1, len(bridge)), key=gaps.__getitem__, default=0)
    if not place or gaps[place] > SEAMS.tolerance or first.language != second.language:
        return [first, second]
    before, after = bridge[place - 1 : place + 1]
    if ends_sentence(before.word) or (_key(before) != _key(last) and _key(after) != _key(following)):
        return [first, second]
    own, marks = Parts.of(last.word), Parts.of(before.word).closing
    if own.spelling and (ends_sentence(last.word) or not own.closing):
        closing = "".join(c for c in own.closing if c not in MARKS) + "".join(c for c in marks if c in MARKS)
        last = replace(last, word="".join(own._replace(closing=closing)))
    following = replace(following, word="".join(Parts.of(following.word).cased_as(Parts.of(after.word))))
    words = [*first.words[:-1], last, following, *second.words[1:]]
    return [with_words(first if a < len(first.words) else second, words[a:b], tokenizer) for a, b in sentences(words)]


def _key(word: Word) -> str:
    return fold(word.word)
