"""Trains the letter classifier behind the word times, `asr/align/letters.safetensors`.

A forced aligner labels the words. Their letters start out evenly spread, and are aligned again after each round.
"""

import random
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import soxr
import torch
from torch import Tensor, nn

from asr.align.edges import spell_out, trace_letters
from asr.align.letters import (
    FEATURES,
    HOP_SECONDS,
    SILENCE,
    WEIGHTS_FILE,
    letter_classes,
    letter_features,
    letter_logits,
    likelihood_ratios,
)
from asr.audio import SAMPLE_RATE, Samples
from asr.tensor_files import write_tensors
from benchmarks.bench import Bench, Row
from benchmarks.labels import labelled
from benchmarks.speech import joined, openings, spoken, with_reverberation
from tests.support import Timed

_WIDTH, _BATCH, _LEARNING_RATE = 128, 512, 3e-3


def wandering(size: int, seconds: float, generator: np.random.Generator) -> np.ndarray:
    """Between -1 and 1, with a new random value after so many seconds."""
    knots = np.arange(0, size + seconds * SAMPLE_RATE, seconds * SAMPLE_RATE)
    return np.interp(np.arange(size), knots, generator.uniform(-1, 1, len(knots)))


def made_noise(size: int, talk: Samples, chance: random.Random, generator: np.random.Generator) -> np.ndarray:
    """Distant `talk`, or a hiss or a gliding buzz of any colour, which is steady or comes in bursts."""
    if chance.random() < 0.2:
        return sum(np.take(talk, np.arange(size) + chance.randrange(len(talk)), mode="wrap") for _ in range(4))
    noise = generator.standard_normal(size)
    if chance.random() < 0.35:
        pitch = 80 * 12 ** chance.random() * 1.3 ** wandering(size, chance.uniform(0.1, 1), generator)
        noise = np.cumsum(pitch / SAMPLE_RATE) % 1 - 0.5 + 0.02 * noise
    spectrum = np.fft.rfft(noise, 1 << size.bit_length())
    colour = np.interp(np.linspace(0, 1, len(spectrum)) ** 0.5, np.linspace(0, 1, 9), generator.normal(0, 0.5, 9))
    noise = np.fft.irfft(spectrum * 10**colour)[:size]
    return noise * 10 ** (chance.choice([0, 0.5, 1.5]) * wandering(size, 0.02 * 30 ** chance.random(), generator))


def degraded(samples: Samples, talk: Samples, chance: random.Random) -> Samples:
    """At random: a changing level, a room, noise, and a telephone's band."""
    generator = np.random.default_rng(chance.getrandbits(32))
    samples = samples * 10 ** (chance.uniform(0, 0.6) * wandering(len(samples), 2.0, generator))
    if chance.random() < 0.3:
        samples = with_reverberation(samples, chance.getrandbits(32), chance.uniform(0.15, 0.8))
    noise = made_noise(len(samples), talk, chance, generator)
    samples = samples + noise * samples.std() / noise.std() * 10 ** (-chance.triangular(0, 40, 8) / 20)
    if chance.random() < 0.2:
        samples = np.resize(soxr.resample(soxr.resample(samples, SAMPLE_RATE, 8000), 8000, SAMPLE_RATE), len(samples))
    return samples.astype(np.float32)


def hop_labels(words: Sequence[Timed], features: Tensor, weights: Mapping[str, Tensor] | None) -> Tensor:
    """[T]. Without `weights`, or in a word with no hop to spare, the letters are spread evenly."""
    labels = np.full(len(features), SILENCE)
    if weights:
        sums = np.pad((likelihood_ratios(features, weights) + 1e-3).log().double().numpy().cumsum(0), ((1, 0), (0, 0)))
    for word, *span in words:
        (first, last), letters = (min(round(time / HOP_SECONDS), len(labels)) for time in span), letter_classes(word)
        edges = np.linspace(0, last - first, len(letters) + 1).round().astype(int)
        if weights and last - first > len(letters):
            starting = np.append(0, np.full(last - first, -np.inf))
            _, entries = spell_out(starting, sums[first : last + 1].T, letters, 1)
            edges = [*trace_letters(entries, last - first, 1), last - first]
        labels[first:last] = np.repeat(letters, np.diff(edges))
    return torch.from_numpy(labels)


def train(clips: Sequence[tuple[Samples, Sequence[Timed]]], talk: Samples, rounds: int) -> dict[str, Tensor]:
    """Each round sees every clip as it is, and degraded anew."""
    torch.manual_seed(0)
    sizes = {"first": (FEATURES, _WIDTH), "second": (_WIDTH, _WIDTH), "output": (_WIDTH, SILENCE + 1)}
    layers = nn.ModuleDict({name: nn.Linear(*size) for name, size in sizes.items()})
    clean, chance, weights = [letter_features(samples) for samples, _ in clips], random.Random(0), None
    optimizer = torch.optim.AdamW(layers.parameters(), weight_decay=0.05)
    steps = rounds * -(-2 * sum(map(len, clean)) // _BATCH)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, _LEARNING_RATE, steps, pct_start=0.1)
    for number in range(rounds):
        labels = torch.cat([hop_labels(words, each, weights) for (_, words), each in zip(clips, clean, strict=True)])
        features = torch.cat([*clean, *(letter_features(degraded(samples, talk, chance)) for samples, _ in clips)])
        labels, losses, parameters = labels.repeat(2), [], dict(layers.named_parameters())
        for batch in torch.randperm(len(labels)).split(_BATCH):
            loss = nn.functional.cross_entropy(letter_logits(features[batch], parameters), labels[batch])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
            losses.append(loss.item())
        counts = labels.bincount(minlength=SILENCE + 1) + 1
        weights = {**layers.state_dict(), "priors": counts / counts.sum()}
        print(f"round {number + 1}: {np.mean(losses):.3f} nats", flush=True)
    return weights


def measure(bench: Bench, minutes: float = 112.0, rounds: int = 12, weights_file: str = "") -> Iterator[Row]:
    chapters = [list(map(spoken, each)) for each in openings(bench.data / "librispeech/train-clean-5", minutes)]
    clips = [(clip.samples, words) for clip, words in labelled(clip for each in chapters for clip in each)]
    weights = train(clips, joined(each[0] for each in chapters).samples, rounds)
    credit = {"trained_on": "LibriSpeech (Panayotov, Chen, Povey and Khudanpur, 2015; CC BY 4.0)"}
    write_tensors(Path(weights_file or WEIGHTS_FILE), {name: weight.half() for name, weight in weights.items()}, credit)
    yield {"Minutes": round(sum(len(samples) for samples, _ in clips) / SAMPLE_RATE / 60), "Chapters": len(chapters)}
