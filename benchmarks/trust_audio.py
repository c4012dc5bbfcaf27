"""The audio of the trust benchmark. Each function fills a folder, and returns what is said in each file."""

import random
import shutil
from collections import defaultdict
from pathlib import Path

import numpy as np
import soundfile

from asr.audio import SAMPLE_RATE, Samples
from asr.audio.recording import Recording
from asr.data.utterance import Utterance

DIGITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
Timed = tuple[str, float, float]  # a word, its start and its end


def read_ctm(path: Path) -> dict[str, list[Timed]]:
    words = defaultdict(list)
    for name, _, start, seconds, word, *_ in map(str.split, path.read_text().splitlines()):
        words[name].append((word, float(start), float(start) + float(seconds)))
    return dict(words)


def write_non_speech(sounds: list[Path], folder: Path) -> None:
    for path in sounds:
        shutil.copyfile(path, folder / path.name)
    for seconds in (1, 10, 60):
        soundfile.write(folder / f"silence-{seconds}.wav", np.zeros(seconds * SAMPLE_RATE), SAMPLE_RATE)


def with_noise(speech: Samples, sound: Samples) -> Samples:
    """The sound is repeated as needed, at 10 dB below the speech."""
    noise = np.resize(sound, len(speech))
    mixed = speech + noise * speech.std() / max(noise.std(), 1e-6) * 10 ** (-10 / 20)
    return mixed / max(1.0, np.abs(mixed).max())


def with_reverberation(speech: Samples, seed: int, decay_seconds: float = 0.6) -> Samples:
    """A bare room from a few steps away: the direct sound, and as much again in a tail of noise that falls by 60 dB."""
    times = np.arange(round(decay_seconds * SAMPLE_RATE)) / SAMPLE_RATE
    response = np.random.default_rng(seed).standard_normal(len(times)) * 10 ** (-3 * times / decay_seconds)
    response /= np.linalg.norm(response)
    response[0] = 1
    size = 1 << (len(speech) + len(response)).bit_length()
    heard = np.fft.irfft(np.fft.rfft(speech, size) * np.fft.rfft(response, size))[: len(speech)]
    return (heard / max(1.0, np.abs(heard).max())).astype(np.float32)


def write_noisy(utterances: list[Utterance], sounds: list[Path], folder: Path) -> dict[str, list[str]]:
    """Each with a sound of its own."""
    for utterance, sound in zip(utterances, random.Random(0).sample(sounds, len(utterances)), strict=True):
        mixed = with_noise(utterance.recording().read(), Recording(sound).read())
        soundfile.write(folder / f"{utterance.id}.wav", mixed, SAMPLE_RATE)
    return {utterance.id: [utterance.text] for utterance in utterances}


def write_quiet(utterances: list[Utterance], folder: Path) -> dict[str, list[str]]:
    """Turned down 40 dB, and then rounded to 16 bits."""
    for utterance in utterances:
        soundfile.write(folder / f"{utterance.id}.wav", utterance.recording().read() / 100, SAMPLE_RATE, "PCM_16")
    return {utterance.id: [utterance.text] for utterance in utterances}


def write_timed(utterances: list[Utterance], times: dict[str, list[Timed]], path: Path) -> list[Timed]:
    """Joined into one file."""
    words = []
    with soundfile.SoundFile(path, "w", SAMPLE_RATE, 1) as joined:
        for utterance in utterances:
            offset = joined.frames / SAMPLE_RATE
            words += [(word, offset + start, offset + end) for word, start, end in times[utterance.id]]
            joined.write(utterance.recording().read())
    return words


def write_repeats(utterances: list[Utterance], times: dict[str, list[Timed]], folder: Path) -> dict[str, str]:
    """An example of each digit, ten times over, with short gaps and with long ones."""
    said = {}
    for digit in DIGITS:
        examples = [(end - start, start, u.id) for u in utterances for word, start, end in times[u.id] if word == digit]
        if len(examples) < 2:
            continue
        seconds, start, name = sorted(examples)[-2]  # the settings were chosen on the longest
        audio = next(utterance for utterance in utterances if utterance.id == name).recording().read()
        word = audio[round(start * SAMPLE_RATE) : round((start + seconds) * SAMPLE_RATE)]
        for gap in (0.15, 0.6):
            once = np.pad(word, round(gap * SAMPLE_RATE / 2))
            soundfile.write(folder / f"{digit}-{gap}.wav", np.tile(once, 10), SAMPLE_RATE)
            said[f"{digit}-{gap}"] = digit
    return said
