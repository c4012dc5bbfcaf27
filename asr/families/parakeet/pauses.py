"""Shortens pauses before the encoder, whose work on them yields nothing. Shapes: B clips, T encoder frames."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from asr.audio import SAMPLE_RATE
from asr.audio.windows import FRAME_SECONDS, SPEECH_THRESHOLD, Window
from asr.model.memory import Memory

_MIN_SECONDS = 3.0  # of a window; a shorter one has little to gain, and a lone word is misheard without its silence
_MARGIN = 2  # frames that are kept on each side of a sound; a token can come that much before or after it
_TAIL = 6  # more are kept after the last sound, or the model takes the speech for broken off, and finishes it
# The VAD misses faint speech, so a pause must also be this far below the window's loud frames.
_QUIET_DECIBELS = 25.0
# And it runs on after a word, so a frame this near to the window's quietest is a pause whatever it says.
_FLOOR_DECIBELS = 3.0


@dataclass(frozen=True)
class ShortenedMemory(Memory):
    places: Sequence[Sequence[int]] = ()  # for each clip, where each of its frames lay in the window

    @classmethod
    def join(cls, parts: Sequence[Memory]) -> "ShortenedMemory":
        places = [each for part in parts if isinstance(part, ShortenedMemory) for each in part.places]
        return cls(**vars(Memory.join(parts)), places=places)


def frames_to_keep(window: Window, count: int, frame_seconds: float) -> NDArray[np.intp]:
    """Of the window's `count` frames. A stream's window, whose VAD hides its committed speech, keeps them all."""
    if window.settled or not len(window.speech) or window.seconds < _MIN_SECONDS:
        return np.arange(count)
    size = round(frame_seconds * SAMPLE_RATE)
    emphasised = np.diff(window.samples, prepend=window.samples[:1])[: count * size]
    power = np.square(np.pad(emphasised, (0, count * size - len(emphasised)))).reshape(count, size).mean(1)
    level = 10 * np.log10(power + 1e-12)
    floor, loud = np.percentile(level, [5, 95])
    places = ((np.arange(count) + 0.5) * frame_seconds / FRAME_SECONDS).astype(int)
    is_voiced = (window.speech.take(places, mode="clip") > SPEECH_THRESHOLD) & (level > floor + _FLOOR_DECIBELS)
    is_sound = is_voiced | (level > loud - _QUIET_DECIBELS)
    is_sound[np.flatnonzero(is_sound)[-1] :][:_TAIL] = True
    return np.flatnonzero(np.convolve(np.pad(is_sound, _MARGIN), np.ones(2 * _MARGIN + 1), "valid"))
