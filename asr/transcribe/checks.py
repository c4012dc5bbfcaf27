"""Whether a reading can be trusted, on the evidence of the audio and of the model. No text is ever banned."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import replace

from asr.align.path import stall_counts
from asr.align.pauses import SKIPPED_SECONDS, Span, skipped_speech
from asr.align.timing import TokenTimes
from asr.audio.windows import Window
from asr.transcribe.reader import Reader, Reading
from asr.transcribe.transcript import Word

_WORDS_PER_SECOND = 7
_LOOP_RATIO = 2.4
_STALLED_TOKENS = 3.5
_LEAST_EVIDENCE = -0.8


def went_wrong(reading: Reading, reader: Reader, may_repeat: bool = False) -> bool:
    """Attention lost its place, or the text loops, or has more words than anyone can say, or none for plain speech."""
    hypothesis, text = reading.hypothesis, reader.tokenizer.decode(reading.hypothesis.tokens)
    if not text.strip():
        return reading.window.speech_seconds() >= SKIPPED_SECONDS
    has_stalled = max(_stall_counts(reading, reader), default=0) > _STALLED_TOKENS
    letters = bytes(ord(letter) % 251 for letter in text)  # as UTF-8, ordinary Hindi compresses like a loop
    is_loop = not may_repeat and len(letters) / len(zlib.compress(letters)) > _LOOP_RATIO
    return hypothesis.was_cut or has_stalled or is_loop or _is_too_fast(text, reading.window)


def without_loop(reading: Reading, reader: Reader) -> Reading:
    """The last resort. Cuts where attention lost its place for good, or else where an overlong text first repeats."""
    hypothesis, times, tokens = reading.hypothesis, reading.times, reading.hypothesis.tokens
    counts = _stall_counts(reading, reader)
    if counts and counts[-1] > _STALLED_TOKENS:
        kept = max((place + 1 for place, count in enumerate(counts) if not count), default=0)
    elif hypothesis.was_cut or _is_too_fast(reader.tokenizer.decode(tokens), reading.window):
        runs = [tokens[first : first + 4] for first in range(len(tokens) - 3)]
        kept = next((place for place, run in enumerate(runs) if runs.index(run) < place), len(tokens))
    else:
        return reading
    scores, attention = hypothesis.scores[: kept + 1], hypothesis.attention[: kept + 1]
    hypothesis = replace(hypothesis, tokens=tokens[:kept], scores=scores, attention=attention)
    return replace(reading, hypothesis=hypothesis, times=TokenTimes(times.starts[: kept + 1], times.peaks[:kept]))


def unread_speech(reading: Reading, reader: Reader) -> list[Span]:
    """Punctuation is left out, since it is often read from the start of the next word."""
    read_at = [peak for word in reader.words(reading) for peak in reading.times.peaks[word.first : word.spoken_end]]
    return skipped_speech(reading.window, read_at) if read_at and reader.follows_audio else []


def is_spoken(words: Sequence[Word], no_speech: float, window: Window) -> bool:
    """A sneeze can fool the detector, and the model will put words to anything. They are seldom both fooled."""
    span = words[0].start - window.start - 0.1, words[-1].end - window.start + 0.1
    by_detector = window.speech_seconds(*span, threshold=0.9) + 6 * window.speech_seconds(*span, threshold=0.99)
    confidence = sum(math.log(max(word.probability, 0.01)) for word in words) / len(words)
    return by_detector + confidence - 2 * no_speech > _LEAST_EVIDENCE


def _stall_counts(reading: Reading, reader: Reader) -> list[float]:
    pieces = [reader.tokenizer.piece(token) for token in reading.hypothesis.tokens]
    return stall_counts(reading.hypothesis.attention, pieces) if reader.follows_audio else []


def _is_too_fast(text: str, window: Window) -> bool:
    return len(text.split()) > 1 + _WORDS_PER_SECOND * window.seconds
