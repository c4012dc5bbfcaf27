"""How long a command takes to start, and how long training takes to reach its first step on a large corpus."""

import sys
import tempfile
from collections.abc import Iterator, Sequence
from itertools import cycle, islice
from pathlib import Path
from statistics import median

from asr.audio import SAMPLE_FILE
from asr.data.corpus import read_corpus
from benchmarks.bench import ASR, Bench, Row, run_measured
from benchmarks.kit import OWN_SPLITS
from tests.support import write_manifest

_BEFORE_THE_FIRST_STEP = """
import sys
from pathlib import Path
from asr.train.pipeline import Cluster, RunFolder, prepare
from asr.train.recipe_files import load_recipe

data, recipe = Path(sys.argv[1]), load_recipe("librispeech/960h", sys.argv[2:])
next(prepare(recipe, data, RunFolder(data / "out"), Cluster()).sampler.batches(0))
"""


def measure(bench: Bench, models: Sequence[str] = ("base", "parakeet"), utterances: int = 280_000) -> Iterator[Row]:
    commands = {"`asr --help`": [*ASR, "--help"], "`import torch`": [sys.executable, "-c", "import torch"]}
    commands |= {
        f"The sample, with `{it}`": [*ASR, "transcribe", SAMPLE_FILE, "--model", it, *bench.flags] for it in models
    }
    for name, command in commands.items():
        seconds, megabytes = map(median, zip(*(run_measured(command) for _ in range(3)), strict=True))
        # A child's peak is never below that of this process, which holds torch too.
        yield {"Work": name, "Seconds": f"{seconds:.1f}", "Peak MB": round(megabytes) if "sample" in name else ""}
    with tempfile.TemporaryDirectory() as scratch:
        rows = list(islice(_rows(bench.data / "librispeech/dev-clean"), utterances))
        write_manifest(Path(scratch, "train.jsonl"), rows)
        write_manifest(Path(scratch, "dev.jsonl"), rows[:4])
        seconds, megabytes = run_measured([sys.executable, "-c", _BEFORE_THE_FIRST_STEP, scratch, *OWN_SPLITS])
    yield {
        "Work": f"Training on {utterances:,} utterances, up to the first step",
        "Seconds": f"{seconds:.1f}",
        "Peak MB": round(megabytes),
    }


def _rows(corpus: Path) -> Iterator[dict]:
    """A few hundred files, again and again. The texts differ, because a vocabulary is slow to learn from repeats."""
    clips = [(each, each.recording().seconds()) for each in read_corpus(corpus, [])]
    for number, (each, seconds) in enumerate(cycle(clips)):
        words = each.text.split()
        text = " ".join(words[number % len(words) :] + words[: number % len(words)])
        yield {"id": number, "path": str(Path(each.audio).resolve()), "offset": 0, "duration": seconds, "text": text}
