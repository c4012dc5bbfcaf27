"""Parakeet's known faults, with and without decoding again: empty windows after silence, and a language that strays."""

import argparse
import random
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

import asr
from asr.audio import SAMPLE_RATE, Samples
from asr.audio.recording import Recording
from asr.data.corpus import read_corpus
from asr.families.parakeet.language import text_languages
from asr.text.error_rates import Errors, count_errors
from benchmarks.measure import print_header, print_row
from benchmarks.trust_audio import read_ctm

Clip = tuple[Samples, str]


def phrases(data: Path, count: int, seed: int) -> Iterator[Clip]:
    """Three words cut from running speech, with half a second to two of faint noise before and after."""
    times, generator = read_ctm(data / "words/dev-clean.ctm"), np.random.default_rng(seed)
    utterances = [each for each in read_corpus(data / "librispeech/dev-clean", []) if len(times.get(each.id, ())) > 3]
    for utterance in random.Random(seed).sample(utterances, count):
        words = times[utterance.id][:3]
        speech = utterance.recording().read()[round(words[0][1] * SAMPLE_RATE) : round(words[-1][2] * SAMPLE_RATE)]
        padded = np.pad(speech, (generator.uniform(0.5, 2, 2) * SAMPLE_RATE).astype(int))
        yield padded + generator.normal(0, 0.003 * speech.std(), len(padded)), " ".join(word for word, _, _ in words)


def fleurs(data: Path, language: str) -> list[Clip]:
    paths = sorted((data / "fleurs").glob(f"*-{language}-*.ogg"))
    return [(Recording(path).read(), path.with_suffix(".txt").read_text(encoding="utf-8")) for path in paths]


def with_noisy_turns(clips: list[Clip], seed: int) -> list[Clip]:
    """Recordings of a clean clip, a long pause, and the next clip under white noise as loud as it is."""
    generator, pause = np.random.default_rng(seed), np.zeros(4 * SAMPLE_RATE)
    return [
        (np.concatenate([first, pause, second + generator.normal(0, second.std(), len(second))]), f"{said} {then}")
        for (first, said), (second, then) in zip(clips, [*clips[1:], clips[0]], strict=True)
    ]


def summary(recognizer: asr.Recognizer, clips: list[Clip], language: str, is_told: bool) -> str:
    """WER, and how many clips are empty or have a segment that is clearly in another language."""
    audios = [(samples, SAMPLE_RATE) for samples, _ in clips]
    found = recognizer.transcribe_many(audios, language=language if is_told else None)
    normalise = recognizer._model.tokenizer.normalise
    pairs = ((said, each.text) for (_, said), each in zip(clips, found, strict=True))
    errors = sum((count_errors(*(normalise(text, language) for text in pair)) for pair in pairs), Errors())
    strays = sum(any(text_languages(part.text)[language] < 0.005 for part in each.segments) for each in found)
    reported = "" if is_told else f"; {sum(each.language == language for each in found)} reported right"
    return f"{100 * errors.wer:.1f}%, {sum(not each.text for each in found)} empty, {strays} stray{reported}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds librispeech/dev-clean, words, fleurs and speechocean")
    parser.add_argument("--seed", type=int, default=1, help="the settings were chosen with 0")
    parser.add_argument("--parts", nargs="+", default=["phrases", "learners", "fleurs"])
    flags = parser.parse_args()
    learners = random.Random(flags.seed).sample(read_corpus(flags.data / "speechocean/dev", []), 100)
    works = [
        ("phrases", "three words amid silence", "en", list(phrases(flags.data, 60, flags.seed))),
        ("learners", "learners' English", "en", [(each.recording().read(), each.text) for each in learners]),
    ]
    for code, name in (("de", "German"), ("es", "Spanish")):
        clips = fleurs(flags.data, code)
        works += [("fleurs", name, code, clips)]
        works += [("fleurs", f"{name}, turning noisy", code, with_noisy_turns(clips, flags.seed))]
    recognizer = asr.load("parakeet", device="cpu")
    model, can = recognizer._model, recognizer._model.capabilities
    print_header("Clips", "Without these checks, language open", "Default, with `--language`")
    for _, name, language, clips in (work for work in works if work[0] in flags.parts):
        model.capabilities = replace(can, sways_with_context=False, marks_each_token=False)
        before = summary(recognizer, clips, language, is_told=False)
        model.capabilities = can
        print_row(f"{len(clips)} of {name}", before, summary(recognizer, clips, language, is_told=True))


if __name__ == "__main__":
    main()
