"""Where in a window no word lies: its pauses, and speech that the decoder passed over. Times are window seconds."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, product

import numpy as np
from numpy.typing import NDArray

from asr.audio import SAMPLE_RATE
from asr.audio.windows import FRAME_SECONDS, Window

Span = tuple[float, float]

_STEP = 0.01
_SHORTEST_PAUSE_STEPS = 10
_SHORTEST_BURST_STEPS, _UNEVEN_BURSTS = 10, 1.9
_QUIET_DECIBELS = 30  # below the loudest sound within half a second
SKIPPED_SECONDS = 1.5  # more speech than the rest of a long word could explain
_WORD_REACH = 0.25, 0.7  # a word ends at least, and at most, this far from where it was read


def find_pauses(window: Window, skipped: Sequence[Span] = ()) -> list[Span]:
    """The detector knows breath and noise from speech, but is late. The level is exact, but knows neither."""
    is_pause = _is_quiet(window)
    for start, end in skipped:
        is_pause[round(start / _STEP) : round(end / _STEP)] = True
    return [
        (first * _STEP, last * _STEP)
        for first, last in _runs(is_pause)
        if last - first >= _SHORTEST_PAUSE_STEPS or first == 0 or last == len(is_pause)
    ]


def skipped_speech(window: Window, read_at: Sequence[float]) -> list[Span]:
    """Stretches of speech in which none of the tokens was read. Each begins and ends in a lull, if one is near."""
    least, most = _WORD_REACH
    gaps = [(before + least, after - least) for before, after in pairwise([-least, *read_at, window.seconds + least])]
    gaps = [gap for gap in gaps if window.speech_seconds(*gap) >= SKIPPED_SECONDS]
    lulls = np.flatnonzero(_is_quiet(window)) * _STEP if gaps else np.zeros(0)

    def snapped(time: float, inward: int) -> float:
        distances = (lulls - time) * inward
        near = distances[(distances >= 0) & (distances <= most - least)]
        return time + inward * float(near.min()) if len(near) and 0 < time < window.seconds - _STEP else time

    return [(snapped(start, 1), snapped(end, -1)) for start, end in gaps]


def even_bursts(window: Window, start: float, end: float) -> Iterator[list[Span]]:
    """Ways to see a stretch as bursts of sound of like lengths, at several depths and lengths of the gaps."""
    offset = round(start / _STEP)
    power = _power(window)[offset : round(end / _STEP)]
    for decibels, gap in product((30, 20, 12), (20, 10, 5)) if len(power) else ():
        bursts = list[list[int]]()
        for first, last in _runs(power > power.max() * 10 ** (-decibels / 10)):
            if bursts and first - bursts[-1][1] < gap:
                bursts[-1][1] = last
            else:
                bursts.append([first, last])
        # Not a click, nor the edge of the word before or after.
        bursts = [[first, last] for first, last in bursts if last - first >= _SHORTEST_BURST_STEPS]
        lengths = [last - first for first, last in bursts]
        if len(bursts) > 2 and max(lengths) <= _UNEVEN_BURSTS * min(lengths):
            yield [((offset + first) * _STEP, (offset + last) * _STEP) for first, last in bursts]


def _runs(flags: NDArray[np.bool_]) -> list[list[int]]:
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).tolist()


def _power(window: Window) -> NDArray[np.float64]:
    size = round(_STEP * SAMPLE_RATE)
    # The treble is raised, so that a hiss at the edge of a word counts beside its vowel.
    bright = window.samples - 0.9 * np.pad(window.samples, (1, 0))[:-1]
    power = np.square(np.pad(bright, (0, -len(bright) % size))).reshape(-1, size).mean(1)
    return np.convolve(np.pad(power, 1), np.ones(3), "valid")


def _is_quiet(window: Window) -> NDArray[np.bool_]:
    power = _power(window)
    loudest = np.lib.stride_tricks.sliding_window_view(np.pad(power, 50), 101).max(1)
    speech = window.speech[
        np.minimum(np.arange(len(power)) * _STEP / FRAME_SECONDS, len(window.speech) - 1).astype(int)
    ]
    return (power <= loudest * 10 ** (-_QUIET_DECIBELS / 10)) | (speech < 0.5)
