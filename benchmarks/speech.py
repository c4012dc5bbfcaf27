"""The speech that is measured on. docs/benchmarks.md says how `--data` is laid out, and where each corpus is from."""

import random
import re
from collections.abc import Iterable, Sequence
from itertools import accumulate, groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
import soxr

from asr.audio import SAMPLE_RATE, Samples
from asr.audio.recording import Recording
from asr.data.corpus import read_corpus
from asr.data.utterance import Utterance

CALL = "EarningsCall_Dataset/Twitter, Inc._20170209"
_MEETING_AUDIO = "gap-corpus/browser-beta/Audio/MP4 Group 2 Feb 8 553.mp4.mp3"
_MEETING_TEXT = "gap-corpus/Final-Corpus-*/Transcripts/Transcripts (txt)/Transcript Group 2 Feb 8 553.txt"


class Speech(NamedTuple):
    samples: Samples
    texts: list[str]  # of each utterance in it
    language: str | None = "en"  # to ask for

    @property
    def seconds(self) -> float:
        return len(self.samples) / SAMPLE_RATE


def spoken(utterance: Utterance, language: str | None = "en") -> Speech:
    return Speech(utterance.recording().read(), [utterance.text], language)


def drawn(corpus: Path, count: int, language: str | None = "en") -> list[Speech]:
    """In a fixed order, so that a smaller `count` gives the first clips of a larger one."""
    utterances = read_corpus(corpus, [])
    return [spoken(each, language) for each in random.Random(0).sample(utterances, len(utterances))[:count]]


def openings(corpus: Path, minutes: float) -> list[list[Utterance]]:
    """Each chapter's first utterances, in equal shares of so many minutes."""
    chapters = [[*group] for _, group in groupby(read_corpus(corpus, []), lambda each: each.id.rpartition("-")[0])]
    share = 60 * minutes / len(chapters)
    starts = (accumulate((each.recording().seconds() for each in chapter), initial=0.0) for chapter in chapters)
    return [
        [each for each, start in zip(*pair, strict=False) if start < share]
        for pair in zip(chapters, starts, strict=True)
    ]


def joined(parts: Iterable[Speech]) -> Speech:
    samples, texts, languages = zip(*parts, strict=True)
    return Speech(np.concatenate(samples), [text for each in texts for text in each], languages[0])


def recording(data: Path, name: str, minutes: float) -> Speech:
    """One long recording: a subset of LibriSpeech, the `call`, or the `meeting`, which is always whole."""
    if name == "meeting":  # two people who often talk at once, with verbatim text, in which $ is laughter
        rows = next(data.glob(_MEETING_TEXT)).read_text(encoding="utf-8").splitlines()[1:]
        texts = [re.sub(r'\[.*?]|["$]', "", row.split("\t")[3]) for row in rows if row.strip()]
        return Speech(Recording(data / _MEETING_AUDIO).read(), texts)
    if name == "call":  # its last sentences, which answer questions, with edited text
        paths = sorted((data / CALL).glob("Audio/*.mp3"), key=lambda path: [*map(int, path.stem.split("_")[-2:])])
        texts, parts = (data / CALL / "Text.txt").read_text(encoding="utf-8").splitlines(), list[Speech]()
        while paths and sum(each.seconds for each in parts) < 60 * minutes:
            parts.insert(0, Speech(Recording(paths.pop()).read(), [texts.pop()]))
        return joined(parts)
    return joined(spoken(each) for chapter in openings(data / "librispeech" / name, minutes) for each in chapter)


def sounds(data: Path) -> list[Samples]:
    return [Recording(path).read() for path in sorted(data.glob("nonspeech/*.opus"))]


def write_all(folder: Path, speech: Sequence[Speech]) -> Path:
    """As 0.flac, 1.flac and so on."""
    folder.mkdir(parents=True)
    for number, each in enumerate(speech):
        soundfile.write(folder / f"{number}.flac", each.samples.clip(-1, 1), SAMPLE_RATE)
    return folder


def with_noise(samples: Samples, sound: Samples, decibels_below: float) -> Samples:
    noise = np.resize(sound, len(samples))
    mixed = samples + noise * samples.std() / max(noise.std(), 1e-6) * 10 ** (-decibels_below / 20)
    return (mixed / max(1.0, np.abs(mixed).max())).astype(np.float32)


def with_reverberation(samples: Samples, seed: int, decay_seconds: float = 0.6) -> Samples:
    """A bare room from a few steps away: the direct sound, and as much again in a tail of noise that falls by 60 dB."""
    times = np.arange(round(decay_seconds * SAMPLE_RATE)) / SAMPLE_RATE
    response = np.random.default_rng(seed).standard_normal(len(times)) * 10 ** (-3 * times / decay_seconds)
    response /= np.linalg.norm(response)
    response[0] = 1
    size = 1 << (len(samples) + len(response)).bit_length()
    heard = np.fft.irfft(np.fft.rfft(samples, size) * np.fft.rfft(response, size))[: len(samples)]
    return (heard / max(1.0, np.abs(heard).max())).astype(np.float32)


def on_a_bad_line(clip: Speech, decibels: float, seed: int = 0) -> Speech:
    """In the telephone band, with hiss so far below the speech."""
    hiss = np.random.default_rng(seed).standard_normal(len(clip.samples))
    narrow = soxr.resample(with_noise(clip.samples, hiss, decibels), SAMPLE_RATE, 8000)
    return clip._replace(samples=soxr.resample(narrow, 8000, SAMPLE_RATE))


def fleurs(data: Path, *languages: str) -> list[Speech]:
    clips = ((each, each.id.split("-")[1]) for each in read_corpus(data / "fleurs", []))
    return [spoken(each, code) for each, code in clips if code in languages]
