"""Takes away loud noise below the voice, as from wind, an engine or a bumped table, which deafens the VAD."""

import math
from functools import cache

import numpy as np

from asr.audio import SAMPLE_RATE, Samples

_LOW_BAND_SAMPLES = 48  # the mean of so many keeps what lies below about 150 Hz
_MAX_LOW_SHARE = 0.6  # of the power; clean speech stays under 0.5, and the VAD starts to fail at 0.65
_MEMORY_SECONDS = 1.0  # of those powers, since a stream's blocks are too short to judge
_ORDER, _CUTOFF_HERTZ = 4, 200


class RumbleFilter:
    """A high-pass filter for the blocks of one recording. It leaves audio without rumble exactly as it is."""

    def __init__(self) -> None:
        self._powers = np.zeros(2)  # of the low band, and of all
        self._state: np.ndarray | None = None  # while it is on

    def __call__(self, block: Samples) -> Samples:
        """The block must have no DC offset."""
        rows = block[: len(block) - len(block) % _LOW_BAND_SAMPLES].reshape(-1, _LOW_BAND_SAMPLES)
        self._powers *= math.exp(-len(block) / SAMPLE_RATE / _MEMORY_SECONDS)
        self._powers += np.square(rows.mean(1)).sum(), np.square(rows).mean(1).sum()
        if self._powers[0] <= _MAX_LOW_SHARE * self._powers[1] or not len(block):
            self._state = None
            return block
        from scipy.signal import sosfilt  # slow to import, and seldom needed

        sections, at_rest = _design()
        state = at_rest * block[0] if self._state is None else self._state
        filtered, self._state = sosfilt(sections, block, zi=state)
        return filtered.astype(np.float32)


@cache
def _design() -> tuple[np.ndarray, np.ndarray]:
    """The filter's sections, and their state under a constant input of 1."""
    from scipy.signal import butter, sosfilt_zi

    sections = butter(_ORDER, _CUTOFF_HERTZ, "highpass", fs=SAMPLE_RATE, output="sos")
    return sections, sosfilt_zi(sections)
