"""Diarization error on broadcasts, meetings, joined readers and short calls, and how often the count is right."""

import random
from collections.abc import Iterator
from itertools import islice

import numpy as np

from asr.audio import SAMPLE_RATE
from asr.evaluate.diarization import DiarizationErrors, diarization_errors, find_references
from asr.speakers.turns import speaker_turns
from benchmarks.bench import Bench, Row
from benchmarks.calls import calls
from tests.support import in_turns, readers_of, speaker_weights


def measure(bench: Bench, model: str = "parakeet", files: int = 8, calls_each: int = 20) -> Iterator[Row]:
    recognizer = bench.load(model, remembers=True)
    for name, recordings in (_sets(bench, files) | _calls(bench, calls_each)).items():
        options, total, right = {"speakers": "auto", "speaker_model": speaker_weights()}, DiarizationErrors(), 0
        for audio, reference in recordings:
            transcript = recognizer.transcribe(audio, language="en", **options)
            total += diarization_errors(reference, speaker_turns(transcript))
            right += len(transcript.speakers) == len({turn.speaker for turn in reference})
        yield {"Speech": name, "Errors": str(total), "Right number of speakers": f"{right} of {len(recordings)}"}


def _sets(bench: Bench, files: int) -> dict[str, list]:
    sets = {name: [*find_references(bench.data / "conversation" / name).items()] for name in ("broadcasts", "meetings")}
    readers, draw, dialogues = readers_of(*bench.data.glob("librispeech/dev-*")), random.Random(0), []
    for number in range(files):
        chosen = draw.sample(readers, 1 + number % 8)
        turns = [each for reader in chosen for each in draw.sample(reader, draw.randint(1, 3) if chosen[1:] else 3)]
        parts, reference = zip(*in_turns(draw.sample(turns, len(turns))), strict=True)
        dialogues.append(((np.concatenate(parts), SAMPLE_RATE), list(reference)))
    return sets | {"1 to 8 readers, in turns": dialogues}


def _calls(bench: Bench, each: int) -> dict[str, list]:
    sizes = "one person", "two people", "three people"
    made = [((samples, SAMPLE_RATE), turns) for samples, turns in islice(calls(bench.data, "reporting"), 3 * each)]
    return {f"short calls, {size}": made[first::3] for first, size in enumerate(sizes)}
