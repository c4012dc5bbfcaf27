"""Audio that arrives in chunks of any size and rate, as fixed-size ticks with their speech probabilities."""

from collections.abc import Iterator
from fractions import Fraction
from typing import Any

import numpy as np

from asr.audio import SAMPLE_RATE, Samples
from asr.audio.recording import Resampler, as_block, level_gain
from asr.audio.rumble import RumbleFilter
from asr.audio.silero import FRAME_SAMPLES
from asr.audio.vad import Vad

_TICK_SAMPLES = 2 * FRAME_SAMPLES

Tick = tuple[Samples, Samples]  # samples, and a speech probability for each of their VAD frames

# A stream has no whole to normalise, so the VAD's input follows a running peak and DC offset.
_PEAK_HALF_LIFE = 5.0  # seconds; the gain recovers after a loud sound, but holds through a short pause
_OFFSET_RATE = 0.05  # each tick's weight in the moving average; small, so that it follows only the DC


class IncomingAudio:
    def __init__(self) -> None:
        self._peak_decay = 0.5 ** (_TICK_SAMPLES / SAMPLE_RATE / _PEAK_HALF_LIFE)
        self._received = Fraction()  # seconds; a sum of floats would drift from the words' times
        self._resampler, self._without_rumble, self._vad = Resampler(), RumbleFilter(), Vad()
        self._pending, self._odd_byte, self._peak = np.zeros(0, np.float32), b"", 0.0
        self._offset: float | None = None

    @property
    def seconds(self) -> float:
        return float(self._received)

    def push(self, samples: Any, rate: int) -> Iterator[Tick]:
        """A chunk that is refused changes nothing."""
        odd_byte = b""
        if isinstance(samples, bytes | bytearray | memoryview):  # a socket may part the two bytes of a sample
            pcm = self._odd_byte + bytes(samples)
            samples, odd_byte = np.frombuffer(pcm, "<i2", len(pcm) // 2), pcm[len(pcm) & ~1 :]
        block = as_block(samples, rate)
        self._pending, self._odd_byte = np.concatenate([self._pending, self._resampler.push(block)]), odd_byte
        self._received += Fraction(len(block.samples), block.rate)
        return self._ticks(_TICK_SAMPLES)

    def flush(self, is_last: bool) -> Iterator[Tick]:
        """Unless it `is_last`, less than a VAD frame stays behind, so that later frames keep their times."""
        self._pending, self._odd_byte = np.concatenate([self._pending, self._resampler.flush()]), b""
        return self._ticks(1 if is_last else FRAME_SAMPLES)

    def _ticks(self, unit: int) -> Iterator[Tick]:
        while size := min(len(self._pending) // unit * unit, _TICK_SAMPLES):
            samples, self._pending = self._pending[:size], self._pending[size:]
            mean = float(samples.mean())
            previous = self._offset
            self._offset = mean if previous is None else previous + _OFFSET_RATE * (mean - previous)
            centred = self._without_rumble(samples - np.float32(self._offset))
            self._peak = max(self._peak * self._peak_decay, float(np.abs(centred).max()))
            yield samples, self._vad.probabilities(centred * level_gain(self._peak))
