"""Speech that brings out a model's faults. Only the checks of language and of speech were tuned on any of it."""

import random
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
import soxr

from asr.audio import SAMPLE_RATE, Samples
from asr.data.corpus import read_corpus
from benchmarks.labels import labelled
from benchmarks.speech import (
    Speech,
    drawn,
    fleurs,
    joined,
    on_a_bad_line,
    recording,
    sounds,
    spoken,
    with_noise,
    with_reverberation,
)


def hard_speech(data: Path, count: int) -> dict[str, list[Speech]]:
    """Each kind has about `count` short clips, or fewer long ones."""
    generator, noises = np.random.default_rng(0), [each for each in sounds(data) if len(each) < 6 * SAMPLE_RATE]
    books, learners = drawn(data / "librispeech/train-clean-5", 2 * count), drawn(data / "speechocean/train", 2 * count)
    commands = [each for each in read_corpus(data / "an4/train.jsonl", []) if each.text.isalpha() and each.text[1:]]
    words = list(map(spoken, random.Random(0).sample(commands, count)))
    foreign = fleurs(data, "fr", "pt")[: count // 3]

    def quiet(seconds: float, like: Speech) -> Speech:
        return Speech(generator.normal(0, 0.003 * like.samples.std(), round(seconds * SAMPLE_RATE)).astype("f"), [])

    def noisy(clip: Speech, sound: Samples, decibels: float) -> Speech:
        return clip._replace(samples=with_noise(clip.samples, sound, decibels))

    def in_a_room(number: int) -> Speech:
        clip = joined(books[2 * number : 2 * number + 2])
        return noisy(clip._replace(samples=with_reverberation(clip.samples, number)), noises[7 * number], 3)

    def broken_off() -> Iterator[Speech]:
        for clip, times in labelled(books[count:]):
            if len(times) > (last := generator.integers(4, 10)):
                said = Speech(
                    clip.samples[: round(times[last][2] * SAMPLE_RATE)], [" ".join(w for w, *_ in times[: last + 1])]
                )
                yield joined([said, quiet(0.5, clip)])

    def phrases() -> Iterator[Speech]:
        for clip, times in labelled(drawn(data / "librispeech/train-clean-5", 3 * count)[2 * count :]):
            for first in (0, len(times) // 2) if len(times) > 8 else ():
                words, starts, ends = zip(*times[first : first + 3], strict=True)
                samples = clip.samples[round(starts[0] * SAMPLE_RATE) : round(ends[-1] * SAMPLE_RATE)]
                yield joined([quiet(1.5, clip), Speech(samples, [" ".join(words)]), quiet(1, clip)])

    def repeated(clip: Speech) -> Speech:
        loud = np.flatnonzero(np.abs(clip.samples) > 0.1 * np.abs(clip.samples).max())
        once = clip._replace(samples=clip.samples[max(0, loud[0] - 1200) : loud[-1] + 1200])
        return joined([once, quiet(generator.uniform(0.1, 0.5), clip)] * generator.integers(5, 12))

    hiss = generator.standard_normal(SAMPLE_RATE * 30)
    return {
        "conversation": [recording(data, "meeting", 0), recording(data, "call", count / 10)],
        "learners": learners[:count],
        "learners, joined": [
            joined(learners[first : first + 8])._replace(language=None) for first in range(count, 2 * count, 8)
        ],
        "single words": words,
        "amid silence": [
            joined([quiet(generator.uniform(0.5, 2), it), it, quiet(1, it)])
            for it in words[::2] + learners[: count // 2]
        ],
        "noise and echo": [in_a_room(number) for number in range(count // 5)],
        "broken off": list(broken_off()),
        "repeated word": [repeated(each) for each in words[: count // 3]],
        "two languages": [
            joined([a, b][:: 1 - n % 2 * 2])._replace(language=None)
            for n, (a, b) in enumerate(zip(foreign, learners, strict=False))
        ],
        "turning noisy": [
            joined([a, quiet(4, a), noisy(b, hiss, 0)]) for a, b in pairwise(foreign) if a.language == b.language
        ],
        # The check for speech was tuned on these sounds, but at their own speed.
        "no speech": [Speech(soxr.resample(each, generator.choice([4, 6]), 5), [""], None) for each in noises],
        "three words": list(phrases()),
        "bad line": [on_a_bad_line(each, 3) for each in foreign],
        "rumble": [noisy(each, np.convolve(hiss, np.hanning(300)), -20) for each in books[-count // 5 :]],
        "more learners": drawn(data / "speechocean/train", 4 * count)[2 * count :],
    }
