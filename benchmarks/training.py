"""Training speed, the share of it spent waiting for data, and start-up cost as the manifest grows."""

import argparse
import json
import sys
import tempfile
from itertools import cycle, islice
from pathlib import Path

from asr.data.corpus import find_split, read_corpus
from asr.train.recipe_files import load_recipe
from benchmarks.measure import describe_machine, print_header, print_row, run_measured

# Everything that `asr train` does before its first step.
START_UP = """
import sys
from pathlib import Path
from asr.cluster import Cluster
from asr.train.pipeline import prepare
from asr.train.recipe_files import load_recipe
from asr.train.run_folder import RunFolder

recipe = load_recipe("librispeech/960h", sys.argv[3:])
next(prepare(recipe, Path(sys.argv[1]), RunFolder(Path(sys.argv[2])), Cluster()).sampler.batches(0))
"""
SPLITS = ["data.train=train", "data.dev=dev", "data.test=[]", "data.download=false", "data.max_seconds=40"]


def write_splits(source: Path, count: int, folder: Path) -> None:
    """A manifest of `count` rows, which repeats the source's utterances under new ids, and a few rows for dev."""
    utterances = read_corpus(source, [])
    folder.mkdir()
    for name, size in (("train", count), ("dev", 4)):
        with (folder / f"{name}.jsonl").open("w") as manifest:
            for index, each in enumerate(islice(cycle(utterances), size)):
                # The texts differ, because the vocabulary's trainer is slow on whole sentences that repeat.
                words = each.text.split()
                words = words[index % len(words) :] + words[: index % len(words)]
                row = {"id": index, "audio_filepath": str(Path(each.audio).resolve()), "text": " ".join(words)}
                print(json.dumps(row), file=manifest)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("librispeech", type=Path, help="the folder that holds the subsets")
    parser.add_argument("--subset", default="dev-clean")
    parser.add_argument("--recipe", default="librispeech/mini")
    parser.add_argument("--steps", type=int, default=60)
    parser.add_argument("--sizes", type=int, nargs="*", default=[28_000, 280_000], help="of the start-up manifests")
    flags = parser.parse_args()
    source = find_split(flags.librispeech, flags.subset) or parser.error(f"{flags.subset} is not there")

    print(describe_machine("torch"), end="\n\n")
    with tempfile.TemporaryDirectory() as scratch:
        data = Path(scratch, "data")
        write_splits(source, min(len(read_corpus(source, [])), 5000), data)
        rows = []
        for name, hours in (("memory", load_recipe(flags.recipe).data.cache_hours), ("disk", 0)):
            out = Path(scratch, name)
            settings = [f"--set={each}" for each in (*SPLITS, f"data.cache_hours={hours}", "train.validations=1")]
            command = ["train", flags.recipe, "--data", data, "--out", out, "--max-steps", flags.steps, *settings]
            cost = run_measured([sys.executable, "-m", "asr", *command])
            spent = json.loads((out / "results.json").read_text())["training"]
            speed, waiting = (spent[key] / spent["seconds"] for key in ("audio_seconds", "waiting_seconds"))
            rows.append((flags.recipe, name, f"{speed:.0f}", f"{waiting:.1%}", f"{cost.peak_megabytes:.0f}"))
        print_header("Recipe", "Audio read from", "Audio seconds a second", "Waiting for data", "Peak MB")
        for row in rows:
            print_row(*row)
        print()
        print_header("Utterances", "Start-up", "Peak MB")
        for size in flags.sizes:
            data = Path(scratch, f"data-{size}")
            write_splits(source, size, data)
            cost = run_measured([sys.executable, "-c", START_UP, data, data / "out", *SPLITS])
            print_row(f"{size:,}", f"{cost.seconds:.0f} s", f"{cost.peak_megabytes:.0f}")


if __name__ == "__main__":
    main()
