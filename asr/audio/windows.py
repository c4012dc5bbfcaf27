"""Cuts audio at its pauses into windows that a model can take, leaving out long stretches without speech."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from asr.audio import SAMPLE_RATE, Samples
from asr.audio.recording import normalise_level
from asr.audio.rumble import RumbleFilter
from asr.audio.silero import FRAME_SAMPLES
from asr.audio.vad import Vad

FRAME_SECONDS = FRAME_SAMPLES / SAMPLE_RATE
_VAD_BLOCK_SAMPLES = 256 * FRAME_SAMPLES


# VAD probabilities.
SPEECH_THRESHOLD = 0.3  # worth decoding; low, so that quiet and noisy speech gets through
LIKELY_SPEECH = 0.5  # for measuring how much speech there is
CLEAR_SPEECH = 0.9  # which noise seldom reaches

_MIN_SILENCE_FRAMES = round(3.0 / FRAME_SECONDS)  # so long without speech is not decoded, since a model may invent text
_PAD_FRAMES = round(0.5 / FRAME_SECONDS)  # of such a silence are kept on each side, so that no word's edge is cut off
# Attention costs the square of a window's length, and shorter windows cost accuracy. This lies between.
_PREFERRED_FRAMES = round(22.0 / FRAME_SECONDS)

# A cut goes to the frame of lowest cost: the smoothed VAD probability, plus the weighted terms below.
_SMOOTHING_FRAMES = 33  # odd; about a second, so that a longer pause fills more of it
_DISTANCE_WEIGHT = 0.4  # for each preferred length from the preferred frame, to choose among like pauses
_VAD_WEIGHT = 0.1  # of the frame's own probability, so that the cut itself is not in speech
# In place of that when a window is split, since the VAD runs on over the short gaps between words.
_LEVEL_WEIGHT = 2.0  # of the frame's level, where the window's loudest is 1
_LEVEL_KERNEL = 0.5, 1.0, 1.0, 0.5  # over frames, so that one quiet frame is not a pause
_LEVEL_EXPONENT = 0.25  # of the power; compressed, so that soft sounds still differ from silence


@dataclass(frozen=True)
class Window:
    start: float  # seconds into the recording
    samples: Samples
    speech: Samples  # a probability for each VAD frame
    channel: int | None = None  # counted from 1, when channels are kept apart
    settled: float = 0.0  # seconds at its start that have their words already, as in a stream

    @property
    def seconds(self) -> float:
        return len(self.samples) / SAMPLE_RATE

    @property
    def end(self) -> float:
        return self.start + self.seconds

    @property
    def first_sample(self) -> int:
        return round(self.start * SAMPLE_RATE)

    @property
    def no_speech(self) -> float:
        """The VAD's probability that even the likeliest frame is not speech."""
        return 1.0 - float(self.speech.max(initial=0.0))

    @staticmethod
    def empty() -> "Window":
        return Window(0.0, np.zeros(0, np.float32), np.zeros(0, np.float32))

    def extended(self, samples: Samples, speech: Samples) -> "Window":
        return Window(self.start, np.concatenate([self.samples, samples]), np.concatenate([self.speech, speech]))

    def speech_seconds(self, start: float = 0.0, end: float = 1e9, threshold: float = LIKELY_SPEECH) -> float:
        """Here and below, times count from the start of the window."""
        return int((self.speech[_frame(start) : _frame(end)] > threshold).sum()) * FRAME_SECONDS

    def speech_left(self, times: NDArray[np.float64]) -> NDArray[np.float64]:
        """The seconds of speech after each of `times`."""
        left = np.cumsum(np.append(self.speech > LIKELY_SPEECH, 0)[::-1])[::-1] * FRAME_SECONDS
        return np.interp(times, np.arange(len(left)) * FRAME_SECONDS, left)

    def split(self, earliest: float, latest: float) -> tuple["Window", "Window"]:
        """In two, at the best pause between those times."""
        first, last = _frame(earliest), _frame(latest) + 1
        power = np.square(np.pad(self.samples, (0, -len(self.samples) % FRAME_SAMPLES))).reshape(-1, FRAME_SAMPLES)
        level = np.convolve(power.mean(1), _LEVEL_KERNEL, "same")[: len(self.speech)] ** _LEVEL_EXPONENT
        frame_cost = _LEVEL_WEIGHT * level / (level.max() + 1e-9)
        cut = _best_pause(self.speech, first, last, (first + last) // 2, frame_cost)
        return self.part(0, cut), self.part(cut, len(self.speech))

    def trimmed(self, margin: float) -> "Window":
        """To its speech, and so many seconds around that."""
        times = np.flatnonzero(self.speech >= SPEECH_THRESHOLD) * FRAME_SECONDS
        return self.between(times[0] - margin, times[-1] + FRAME_SECONDS + margin) if len(times) else self

    def between(self, start: float, end: float) -> "Window":
        return self.part(_frame(start), _frame(end))

    def part(self, first: int, last: int) -> "Window":
        """From one VAD frame up to another."""
        samples, offset = self.samples[first * FRAME_SAMPLES : last * FRAME_SAMPLES], first * FRAME_SECONDS
        return Window(
            self.start + offset, samples, self.speech[first:last], self.channel, max(0, self.settled - offset)
        )


def cut_windows(blocks: Iterable[Samples], max_seconds: float) -> Iterator[Window]:
    """Windows of at most `max_seconds`, in order. Only about one window of audio is in memory at a time."""
    max_frames = max(2, int(max_seconds / FRAME_SECONDS))
    vad, without_rumble, buffer = Vad(), RumbleFilter(), Window.empty()
    for block, is_last in _fixed_size_blocks(blocks):
        heard = normalise_level(without_rumble(normalise_level(block)))
        buffer = buffer.extended(block, vad.probabilities(heard))
        while len(buffer.speech) > (0 if is_last else max_frames + _MIN_SILENCE_FRAMES):
            cut, has_speech = _next_cut(buffer, max_frames, max_seconds, is_last)
            if has_speech:
                window = buffer.part(0, cut)
                yield Window(window.start, normalise_level(window.samples), window.speech)
            buffer = buffer.part(cut, len(buffer.speech))


def _next_cut(buffer: Window, max_frames: int, max_seconds: float, is_last: bool) -> tuple[int, bool]:
    """The frame at which to cut next, and whether what lies before it is to be decoded."""
    speech_frames = np.flatnonzero(buffer.speech >= SPEECH_THRESHOLD)
    if not len(speech_frames):
        return len(buffer.speech) - (0 if is_last else _PAD_FRAMES), False
    if speech_frames[0] >= _MIN_SILENCE_FRAMES:
        return int(speech_frames[0]) - _PAD_FRAMES, False
    before_gaps = speech_frames[np.diff(speech_frames, append=len(buffer.speech)) > _MIN_SILENCE_FRAMES]
    if len(before_gaps) and before_gaps[0] < max_frames:
        cut = min(int(before_gaps[0]) + 1 + _PAD_FRAMES, max_frames)
    elif buffer.seconds <= max_seconds:
        cut = len(buffer.speech)
    else:
        # At the end of a recording, leave the last window enough to be understood.
        latest = min(max_frames, max(len(buffer.speech) - _MIN_SILENCE_FRAMES, max_frames // 2 + 1))
        cut = _best_pause(buffer.speech, max_frames // 2, latest, _PREFERRED_FRAMES, _VAD_WEIGHT * buffer.speech)
    return cut, bool(speech_frames[0] < cut)


def _best_pause(speech: Samples, earliest: int, latest: int, preferred: int, frame_cost: Samples) -> int:
    """The middle of a long pause in that range of frames, often the end of a sentence."""
    kernel = np.hanning(_SMOOTHING_FRAMES)
    padded = np.pad(speech, _SMOOTHING_FRAMES // 2, constant_values=1)
    smoothed: NDArray[np.float64] = np.convolve(padded, kernel / kernel.sum(), "valid")
    distance = np.abs(np.arange(earliest, latest) - preferred) / _PREFERRED_FRAMES
    cost = smoothed[earliest:latest] + frame_cost[earliest:latest] + _DISTANCE_WEIGHT * distance
    return earliest + int(np.argmin(cost))


def _frame(seconds: float) -> int:
    return max(0, round(seconds / FRAME_SECONDS))


def _fixed_size_blocks(blocks: Iterable[Samples]) -> Iterator[tuple[Samples, bool]]:
    """Blocks of one size, so that the result does not depend on the container, each with whether it is the last."""
    pending = np.zeros(0, np.float32)
    for block in blocks:
        pending = np.concatenate([pending, block])
        # The last block takes the remainder: alone, a scrap of silence would be amplified as if it were speech.
        while len(pending) >= 2 * _VAD_BLOCK_SAMPLES:
            yield pending[:_VAD_BLOCK_SAMPLES], False
            pending = pending[_VAD_BLOCK_SAMPLES:]
    yield pending, True
