"""`asr prepare` on joined chapters whose text has a tenth deleted or replaced: what it keeps, and how right that is."""

import json
import random
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from asr.text.error_rates import Errors, count_errors
from asr.text.normalise import fold
from benchmarks.bench import ASR, Bench, Row, run_measured
from benchmarks.labels import joined_with_times
from benchmarks.speech import openings, spoken, write_all

_DAMAGED, _PASSAGE_WORDS = 0.1, (8, 40)


def measure(bench: Bench, subsets: Sequence[str] = ("dev-clean", "dev-other"), minutes: float = 15.0) -> Iterator[Row]:
    for name in subsets:
        clips = (spoken(each) for chapter in openings(bench.data / "librispeech" / name, minutes) for each in chapter)
        speech, labels = joined_with_times(clips)
        with tempfile.TemporaryDirectory() as scratch:
            folder, out = write_all(Path(scratch, "audio"), [speech]), Path(scratch, "corpus")
            (folder / "0.txt").write_text(_damaged([word for word, *_ in labels]))
            run_measured([*ASR, "prepare", folder, "--out", out, *bench.flags])
            rows = [json.loads(line) for path in out.glob("*.jsonl") for line in path.read_text().splitlines()]
        total = Errors()
        for row in rows:  # against the words that are mostly inside the clip
            said = [
                word
                for word, start, end in labels
                if 0 <= (start + end) / 2 - row["recording_offset"] <= row["duration"]
            ]
            total += count_errors(fold(" ".join(said)), fold(row["text"]))
        kept = sum(row["duration"] for row in rows) / speech.seconds
        yield {
            "Speech": name,
            "Minutes": f"{speech.seconds / 60:.1f}",
            "Kept": f"{kept:.0%}",
            "Word errors in it": f"{total.wer:.1%}",
        }


def _damaged(words: Sequence[str]) -> str:
    """Passages are deleted, or replaced by as many words from anywhere in it."""
    written, touched, draw = [[word] for word in words], set[int](), random.Random(0)
    while len(touched) < _DAMAGED * len(words):
        size = draw.randint(*_PASSAGE_WORDS)
        first, is_deleted = draw.randrange(len(words) - size), draw.random() < 0.5
        written[first : first + size] = ([] if is_deleted else [draw.choice(words)] for _ in range(size))
        touched.update(range(first, first + size))
    return " ".join(word for each in written for word in each)
