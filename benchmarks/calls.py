"""Short telephone calls with quick turns and similar voices, made from read speech. No reader is in both halves."""

import io
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import soundfile
import soxr
from scipy.signal import butter, sosfilt

from asr.audio import SAMPLE_RATE, Samples
from asr.data.corpus import read_corpus
from asr.data.utterance import Utterance
from asr.speakers.turns import Turn
from benchmarks.speech import sounds, with_noise

Reader = Sequence[Utterance]

_CALL_SECONDS, _TURN_SECONDS, _PAUSE_SECONDS = (20, 60), (1, 5), (0.1, 0.7)
_GAIN = 4  # dB up or down, for each turn
_NOISY, _DECIBELS_BELOW = 0.5, (8, 25)  # the share of calls with noise, and its level
_LEARNERS = 0.25  # the share of calls among learners of English, who were all recorded alike
_SIMILAR, _NEIGHBOURS = 0.75, 6  # the share of calls among so many readers of the nearest pitch, so mostly of one sex
_LINE_RATE, _LINE_BAND = 8000, (300, 3400)  # Hz
_FRAME = SAMPLE_RATE // 25
_SOUNDING = 25  # dB under an utterance's loudest frame
_PITCHES = 70, 400  # Hz


class Call(NamedTuple):
    samples: Samples
    turns: list[Turn]


def calls(data: Path, half: Literal["tuning", "reporting"]) -> Iterator[Call]:
    """Of one, two and three people in rotation, without end. Every other call has no pauses between its turns."""
    side = ("tuning", "reporting").index(half)
    books, learners = (
        _by_pitch(sorted(data.glob(pattern)))[side::2] for pattern in ("librispeech/*-*", "speechocean/train")
    )
    noises = sounds(data)
    for number in count():
        draw = np.random.default_rng([side, number])
        readers = learners if draw.random() < _LEARNERS else books
        if draw.random() < _SIMILAR:
            first = draw.integers(len(readers) - _NEIGHBOURS + 1)
            readers = readers[first : first + _NEIGHBOURS]
        people = [readers[index] for index in draw.choice(len(readers), 1 + number % 3, replace=False)]
        samples, turns = _conversation(people, number % 2 == 0, draw)
        if draw.random() < _NOISY:
            samples = with_noise(samples, noises[draw.integers(len(noises))], draw.uniform(*_DECIBELS_BELOW))
        yield Call(by_telephone(samples), turns)


def by_telephone(samples: Samples) -> Samples:
    """Through the band, the rate and the mu-law of G.711, and back to our rate."""
    band = butter(4, _LINE_BAND, "bandpass", fs=_LINE_RATE, output="sos")
    narrow = sosfilt(band, soxr.resample(samples, SAMPLE_RATE, _LINE_RATE))
    soundfile.write(line := io.BytesIO(), narrow / 2 / np.abs(narrow).max(), _LINE_RATE, "ULAW", format="WAV")
    line.seek(0)
    return soxr.resample(soundfile.read(line, dtype="float32")[0], _LINE_RATE, SAMPLE_RATE)


def _conversation(people: Sequence[Reader], has_pauses: bool, draw: np.random.Generator) -> Call:
    parts, turns, now, seconds = [], list[Turn](), 0.0, draw.uniform(*_CALL_SECONDS)
    unsaid, person = [_turns_of(each, draw) for each in people], 0
    while now < seconds - _TURN_SECONDS[1] or now < _CALL_SECONDS[0]:
        said = next(unsaid[person])
        pause = np.zeros(round(has_pauses * draw.uniform(*_PAUSE_SECONDS) * SAMPLE_RATE), np.float32)
        parts += [said / said.std() * 10 ** (draw.uniform(-_GAIN, _GAIN) / 20), pause]
        turns.append(Turn(now, now + len(said) / SAMPLE_RATE, people[person][0].speaker))
        now += (len(said) + len(pause)) / SAMPLE_RATE
        is_in_order = len(people) < 3 or len(turns) < 2 * len(people)  # so that everyone speaks twice
        person = (person + (1 if is_in_order else draw.integers(1, len(people)))) % len(people)
    return Call(np.concatenate(parts), turns)


def _turns_of(reader: Reader, draw: np.random.Generator) -> Iterator[Samples]:
    """The openings of utterances from all over a reader's recordings, each cut at a quiet frame and trimmed."""
    while True:
        for index in draw.permutation(len(reader)):
            frames = _frames(reader[index])
            levels = 20 * np.log10(frames.std(1) + 1e-6)
            sounding = np.flatnonzero(levels > levels.max() - _SOUNDING)
            aim = sounding[0] + draw.uniform(*_TURN_SECONDS) * SAMPLE_RATE / _FRAME
            cut = np.argmin(levels + abs(np.arange(len(levels)) - aim) * 2)  # a frame off the aim is worth 2 dB
            if len(kept := sounding[sounding <= cut]) * _FRAME > SAMPLE_RATE * _TURN_SECONDS[0] / 2:
                yield frames[max(0, kept[0] - 1) : kept[-1] + 2].ravel()


def _by_pitch(corpora: Sequence[Path]) -> list[Reader]:
    readers = defaultdict(list)
    for each in (each for corpus in corpora for each in read_corpus(corpus, [])):
        readers[each.speaker].append(each)
    return sorted(readers.values(), key=_pitch)


def _pitch(reader: Reader) -> float:
    """The median over the louder frames of a few utterances, by autocorrelation."""
    frames = np.concatenate([_frames(each) for each in reader[:3]])
    frames = frames[frames.std(1) > np.percentile(frames.std(1), 70)]
    correlation = np.fft.irfft(np.abs(np.fft.rfft(frames, 2 * _FRAME)) ** 2)
    longest, shortest = (SAMPLE_RATE // each for each in _PITCHES)
    return SAMPLE_RATE / np.median(shortest + correlation[:, shortest:longest].argmax(1))


def _frames(utterance: Utterance) -> Samples:
    samples = utterance.recording().read()
    return samples[: len(samples) // _FRAME * _FRAME].reshape(-1, _FRAME)
