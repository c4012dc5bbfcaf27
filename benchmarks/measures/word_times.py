"""The share of recognised words with both edges within 100 ms of a forced aligner's."""

import json
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from asr.audio import SAMPLE_RATE
from benchmarks.bench import Bench, Row, run_measured
from benchmarks.labels import joined_with_times
from benchmarks.peers import peer_command
from benchmarks.speech import Speech, openings, spoken, write_all
from tests.support import Timed, matched, words_of

_TOLERANCE = 0.1001  # seconds; times are rounded, so exactly 100 ms must pass


def measure(
    bench: Bench,
    models: Sequence[str] = ("parakeet", "base"),
    subsets: Sequence[str] = ("dev-clean", "dev-other"),
    minutes: float = 15.0,
) -> Iterator[Row]:
    chapters = {name: openings(bench.data / "librispeech" / name, minutes) for name in subsets}
    files = {
        name: joined_with_times(spoken(each) for part in parts for each in part) for name, parts in chapters.items()
    }
    for model in models:
        recognizer, row = bench.load(model, remembers=True), {"System": f"Lockstep, `{model}`"}
        for name, (speech, labels) in files.items():
            words = words_of(recognizer.transcribe(speech.samples, SAMPLE_RATE, language="en", verbatim=True))
            row[name] = _share(labels, [(word.word, word.start, word.end) for word in words])
        yield row
    yield {"System": "faster-whisper, `base`"} | {
        name: _share(labels, _peer(bench, it)) for name, (it, labels) in files.items()
    }


def _peer(bench: Bench, speech: Speech) -> list[Timed]:
    with tempfile.TemporaryDirectory() as scratch:
        run_measured(peer_command(bench, "base", write_all(Path(scratch, "audio"), [speech]), Path(scratch), True))
        return json.loads(Path(scratch, "0.json").read_text())


def _share(labels: list[Timed], heard: list[Timed]) -> str:
    pairs = matched(labels, [word for word, *_ in heard])
    hits = [np.abs(np.subtract(label[1:], heard[place][1:])).max() <= _TOLERANCE for label, place in pairs]
    return f"{np.mean(hits):.1%} of {len(hits)}"
