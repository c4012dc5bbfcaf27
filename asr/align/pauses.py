"""What a window's pauses show: speech that the decoder skipped, and bursts of sound. Times are window seconds."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, product

import numpy as np
from numpy.typing import NDArray

from asr.audio import SAMPLE_RATE
from asr.audio.windows import FRAME_SECONDS, Window

Span = tuple[float, float]

MIN_SKIPPED_SPEECH = 1.5  # seconds; more speech than the rest of a long word could explain
_HOP_SECONDS = 0.01  # of the power envelope

_QUIET_DB = 30.0  # below the local peak; relative, so that it holds at any recording level
_PEAK_RADIUS_HOPS = 50  # 0.5 s on each side, so that a soft passage is not judged by a distant loud one
_VAD_THRESHOLD = 0.5  # probability; below it even a loud frame is breath or noise
_PRE_EMPHASIS = 0.9  # filter coefficient, so that a fricative at the edge of a word counts beside its vowel
_SMOOTHING_HOPS = 3  # odd; the power is summed over these, so that one hop neither makes nor breaks a pause

# Seconds from a token's peak to its word's edge. Skipped speech is sought beyond the first, and its ends move to a
# quiet hop within the second.
_MIN_WORD_EXTENT = 0.25
_MAX_WORD_EXTENT = 0.7

# Counts the repeats of a word by its bursts of sound, since attention cannot tell them apart.
# How deep and how long the gaps between repeats are is not known, so each pair is tried, the clearest first.
_GAP_DEPTHS_DB = (30.0, 20.0, 12.0)  # below the peak
_MIN_GAP_HOPS = (20, 10, 5)
_MIN_BURST_HOPS = 10  # 0.1 s; a shorter one is a click, or the edge of the word before or after
_MIN_BURSTS = 3  # fewer are of like lengths by chance
_MAX_LENGTH_RATIO = 1.9  # longest to shortest; under 2, so that two repeats run together do not pass as one


def skipped_speech(window: Window, peaks: Sequence[float]) -> list[Span]:
    """Speech that holds none of the tokens' peak times, `peaks`. Its ends snap to a quiet hop, if one is near."""
    min_extent, max_extent = _MIN_WORD_EXTENT, _MAX_WORD_EXTENT
    peaks = [-min_extent, *peaks, window.seconds + min_extent]
    gaps = [(before + min_extent, after - min_extent) for before, after in pairwise(peaks)]
    gaps = [gap for gap in gaps if window.speech_seconds(*gap) >= MIN_SKIPPED_SPEECH]
    quiet_times = np.flatnonzero(_is_quiet(window)) * _HOP_SECONDS if gaps else np.zeros(0)

    def snapped(time: float, inward: int) -> float:
        distances = (quiet_times - time) * inward
        near = distances[(distances >= 0) & (distances <= max_extent - min_extent)]
        is_inside = 0 < time < window.seconds - _HOP_SECONDS
        return time + inward * float(near.min()) if len(near) and is_inside else time

    return [(snapped(start, 1), snapped(end, -1)) for start, end in gaps]


def even_bursts(window: Window, start: float, end: float) -> Iterator[list[Span]]:
    """Candidate segmentations of a stretch into bursts of sound of like lengths."""
    offset = round(start / _HOP_SECONDS)
    power = _power_envelope(window)[offset : round(end / _HOP_SECONDS)]
    for decibels, gap in product(_GAP_DEPTHS_DB, _MIN_GAP_HOPS) if len(power) else ():
        bursts = list[list[int]]()
        for first, last in _runs(power > power.max() * 10 ** (-decibels / 10)):
            if bursts and first - bursts[-1][1] < gap:
                bursts[-1][1] = last
            else:
                bursts.append([first, last])
        bursts = [[first, last] for first, last in bursts if last - first >= _MIN_BURST_HOPS]
        lengths = [last - first for first, last in bursts]
        if len(bursts) >= _MIN_BURSTS and max(lengths) <= _MAX_LENGTH_RATIO * min(lengths):
            yield [((offset + first) * _HOP_SECONDS, (offset + last) * _HOP_SECONDS) for first, last in bursts]


def _runs(mask: NDArray[np.bool_]) -> list[list[int]]:
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2).tolist()


def _power_envelope(window: Window) -> NDArray[np.float64]:
    size = round(_HOP_SECONDS * SAMPLE_RATE)
    emphasised = window.samples - _PRE_EMPHASIS * np.pad(window.samples, (1, 0))[:-1]
    power = np.square(np.pad(emphasised, (0, -len(emphasised) % size))).reshape(-1, size).mean(1)
    return np.convolve(np.pad(power, _SMOOTHING_HOPS // 2), np.ones(_SMOOTHING_HOPS), "valid")


def _is_quiet(window: Window) -> NDArray[np.bool_]:
    """By VAD, which tells breath and noise from speech but lags, and by energy, which is exact in time."""
    power, radius = _power_envelope(window), _PEAK_RADIUS_HOPS
    local_peak = np.lib.stride_tricks.sliding_window_view(np.pad(power, radius), 2 * radius + 1).max(1)
    vad_frames = np.minimum(np.arange(len(power)) * _HOP_SECONDS / FRAME_SECONDS, len(window.speech) - 1).astype(int)
    return (power <= local_peak * 10 ** (-_QUIET_DB / 10)) | (window.speech[vad_frames] < _VAD_THRESHOLD)
