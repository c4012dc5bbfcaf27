"""Trains recipes with `asr train`, and gives their WER. With `--work`, a run that was broken off resumes."""

import json
from collections.abc import Iterator, Sequence
from fnmatch import fnmatch
from pathlib import Path

from asr.train.recipe_files import shipped_recipes
from benchmarks.bench import ASR, Bench, Row, run_measured


def measure(
    bench: Bench,
    recipes: Sequence[str] = ("an4/transformer",),
    corpus: str = "an4",
    steps: int = 0,
    precision: str = "auto",
    settings: Sequence[str] = (),
) -> Iterator[Row]:
    for name in (name for name in shipped_recipes() if any(fnmatch(name, pattern) for pattern in recipes)):
        out, flags = bench.work / "runs" / precision / name, [f"--set={each}" for each in settings]
        flags += ["--precision", precision, *bench.flags, *["--max-steps", steps] * bool(steps)]
        run_measured([*ASR, "train", name, "--data", bench.data / corpus, "--out", out, *flags])
        results = json.loads((out / "results.json").read_text())
        row = {"Recipe": f"`{name}`", "Steps": results["steps"], "Minutes": round(results["training"]["seconds"] / 60)}
        for split, scores in results.get("before", {}).items():
            row[f"{split} before, WER %"] = f"{100 * scores['wer']:.1f}"
        for split, scores in results["scores"].items():
            row[f"{split}, WER % (95%)"] = "{:.1f} ({:.1f} to {:.1f})".format(
                *(100 * x for x in (scores["wer"], *scores["wer_interval"]))
            )
        yield row | ({"Alignment": f"{results['alignment']:.2f}"} if "alignment" in results else {})


def trained(bench: Bench, name: str, corpus: str, precision: str) -> Path:
    """The run's folder. One that is already in `--work` is used again."""
    if not ((run := bench.work / "runs" / precision / name) / "results.json").exists():
        list(measure(bench, [name], corpus, precision=precision))
    return run
