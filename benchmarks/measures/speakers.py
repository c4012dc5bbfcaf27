"""Diarization error on broadcasts and meetings, and how often the number of joined readers is right."""

import random
from collections.abc import Iterator

import numpy as np

from asr.audio import SAMPLE_RATE
from asr.evaluate.diarization import DiarizationErrors, diarization_errors, find_references
from asr.speakers.turns import speaker_turns
from benchmarks.bench import Bench, Row
from tests.support import in_turns, readers_of, speaker_weights


def measure(bench: Bench, model: str = "base", files: int = 24) -> Iterator[Row]:
    recognizer = bench.load(model, remembers=True)
    for name, recordings in _sets(bench, files).items():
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
