"""Recordings of calls, with one side on each of two channels: telling them from stereo, and muting what bleeds over."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from asr.audio import SAMPLE_RATE, Samples
from asr.audio.containers import Block

_FRAME = 0.05  # seconds
_SOUNDING = 30.0  # dB under the loudest second; quieter frames are pauses
_MIN_SIDE = 0.5  # seconds in which each side is by far the louder
_SEPARATION = 10.0  # dB that this takes; the microphones of a stereo pair are closer
# Two people who talk at once are as loud on both channels too, but they do not correlate.
_CORRELATED = 0.7
_MAX_CENTRED = 0.03  # of the sounding frames, with one source on both channels
_MARGIN = 9.0  # dB over the usual bleed, for a frame to be its channel's own
_ECHO = 0.25  # seconds by which bleed may be late, and that are kept around a channel's own frames


class Call:
    def __init__(self, levels: NDArray, bleed: NDArray) -> None:
        """`levels` [2, frames] are in dB. `bleed` [2] is how far each lies under the other, while that one speaks."""
        from scipy.ndimage import maximum_filter1d  # slow to import, and most recordings need none of it

        reach = 2 * round(_ECHO / _FRAME) + 1
        is_own = levels > maximum_filter1d(levels[::-1], reach) - bleed[:, None] + _MARGIN
        self._levels, self._gates = levels, maximum_filter1d(is_own | (levels >= levels[::-1]), reach)

    def without_bleed(self, blocks: Iterable[Samples], channel: int) -> Iterator[Samples]:
        """Otherwise the other side's faint voice would be raised and transcribed again. Channels count from 1."""
        gate, done = self._gates[channel - 1], 0
        for block in blocks:
            places = (done + np.arange(len(block))) / (SAMPLE_RATE * _FRAME)
            near = np.arange(first := int(done / (SAMPLE_RATE * _FRAME)), first + len(block) // 100 + 2)
            yield block * np.interp(places, near, gate[near.clip(max=len(gate) - 1)]).astype(np.float32)
            done += len(block)

    def louder_channel(self, start: float, end: float) -> int:
        first = min(int(start / _FRAME), self._levels.shape[1] - 1)
        return 1 + int(self._levels[:, first : max(first, int(end / _FRAME)) + 1].mean(1).argmax())


def detect_call(blocks: Iterable[Block]) -> Call | None:
    measured, seconds, frames = [], 0.0, 0
    for samples, rate in blocks:
        if samples.shape[1] != 2 or not (rate > 1 / _FRAME and np.isfinite(samples).all()):
            return None
        seconds += len(samples) / rate
        if count := round(seconds / _FRAME) - frames:  # by the clock, since a block need not hold whole frames
            left, right = (samples - samples.mean(0)).T
            starts = np.arange(count) * len(samples) // count
            measured.append(np.add.reduceat([left * left, right * right, left * right], starts, 1) * count / len(left))
            frames += count
    least = round(_MIN_SIDE / _FRAME)
    if frames < 2 * least:
        return None
    *powers, product = np.concatenate(measured, 1)
    levels = 10 * np.log10(np.add(powers, 1e-10))
    loudest, lead = levels.max(0), levels[0] - levels[1]
    is_sounding = loudest > np.sort(loudest)[-2 * least] - _SOUNDING
    sides = [sign * lead[is_sounding & (sign * lead > _SEPARATION)] for sign in (-1, 1)]
    is_centred = (abs(lead) <= _SEPARATION) & (product**2 > _CORRELATED**2 * powers[0] * powers[1])
    if min(map(len, sides)) < least or is_centred[is_sounding].mean() > _MAX_CENTRED:
        return None
    return Call(levels, np.array([np.median(side) for side in sides]))
