"""What a window's pauses show: speech that the decoder skipped, and bursts of sound. Times are window seconds."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np
from numpy.typing import NDArray

from asr.audio import SAMPLE_RATE
from asr.audio.windows import FRAME_SECONDS, Window

Span = tuple[float, float]

_HOP_SECONDS = 0.01  # of the power envelope


@dataclass(frozen=True)
class PauseConfig:
    quiet_db: float = 30.0  # below the local peak; relative, so that it holds at any recording level
    peak_radius_hops: int = 50  # 0.5 s on each side, so that a soft passage is not judged by a distant loud one
    vad_threshold: float = 0.5  # probability; below it even a loud frame is breath or noise
    pre_emphasis: float = 0.9  # filter coefficient, so that a fricative at the edge of a word counts beside its vowel
    smoothing_hops: int = 3  # odd; the power is summed over these, so that one hop neither makes nor breaks a pause

    min_skipped_speech: float = 1.5  # seconds; more speech than the rest of a long word could explain
    # Seconds from a token's peak to its word's edge. Skipped speech is sought beyond the first, and its ends move to a
    # quiet hop within the second.
    min_word_extent: float = 0.25
    max_word_extent: float = 0.7


@dataclass(frozen=True)
class BurstConfig:
    """Counts the repeats of a word by its bursts of sound, since attention cannot tell them apart."""

    # How deep and how long the gaps between repeats are is not known, so each pair is tried, the clearest first.
    gap_depths_db: tuple[float, ...] = (30.0, 20.0, 12.0)  # below the peak
    min_gap_hops: tuple[int, ...] = (20, 10, 5)
    min_burst_hops: int = 10  # 0.1 s; a shorter one is a click, or the edge of the word before or after
    min_bursts: int = 3  # fewer are of like lengths by chance
    max_length_ratio: float = 1.9  # longest to shortest; under 2, so that two repeats run together do not pass as one


PAUSES = PauseConfig()
_BURSTS = BurstConfig()


def skipped_speech(window: Window, peaks: Sequence[float]) -> list[Span]:
    """Speech that holds none of the tokens' peak times, `peaks`. Its ends snap to a quiet hop, if one is near."""
    min_extent, max_extent = PAUSES.min_word_extent, PAUSES.max_word_extent
    peaks = [-min_extent, *peaks, window.seconds + min_extent]
    gaps = [(before + min_extent, after - min_extent) for before, after in pairwise(peaks)]
    gaps = [gap for gap in gaps if window.speech_seconds(*gap) >= PAUSES.min_skipped_speech]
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
    for decibels, gap in product(_BURSTS.gap_depths_db, _BURSTS.min_gap_hops) if len(power) else ():
        bursts = list[list[int]]()
        for first, last in _runs(power > power.max() * 10 ** (-decibels / 10)):
            if bursts and first - bursts[-1][1] < gap:
                bursts[-1][1] = last
            else:
                bursts.append([first, last])
        bursts = [[first, last] for first, last in bursts if last - first >= _BURSTS.min_burst_hops]
        lengths = [last - first for first, last in bursts]
        if len(bursts) >= _BURSTS.min_bursts and max(lengths) <= _BURSTS.max_length_ratio * min(lengths):
            yield [((offset + first) * _HOP_SECONDS, (offset + last) * _HOP_SECONDS) for first, last in bursts]


def _runs(mask: NDArray[np.bool_]) -> list[list[int]]:
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2).tolist()


def _power_envelope(window: Window) -> NDArray[np.float64]:
    size = round(_HOP_SECONDS * SAMPLE_RATE)
    emphasised = window.samples - PAUSES.pre_emphasis * np.pad(window.samples, (1, 0))[:-1]
    power = np.square(np.pad(emphasised, (0, -len(emphasised) % size))).reshape(-1, size).mean(1)
    return np.convolve(np.pad(power, PAUSES.smoothing_hops // 2), np.ones(PAUSES.smoothing_hops), "valid")


def _is_quiet(window: Window) -> NDArray[np.bool_]:
    """By VAD, which tells breath and noise from speech but lags, and by energy, which is exact in time."""
    power, radius = _power_envelope(window), PAUSES.peak_radius_hops
    local_peak = np.lib.stride_tricks.sliding_window_view(np.pad(power, radius), 2 * radius + 1).max(1)
    vad_frames = np.minimum(np.arange(len(power)) * _HOP_SECONDS / FRAME_SECONDS, len(window.speech) - 1).astype(int)
    return (power <= local_peak * 10 ** (-PAUSES.quiet_db / 10)) | (window.speech[vad_frames] < PAUSES.vad_threshold)
