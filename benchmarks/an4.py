"""What the AN4 comparisons share: their flags, and training their models."""

import argparse
import json
import subprocess
import sys
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def parser_for(description: str, variants: Sequence[str], steps: int, work: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("an4", type=Path, help="the folder that holds train.jsonl and test.jsonl")
    parser.add_argument("--variants", nargs="+", default=variants, help="names under recipes/an4/ablations")
    parser.add_argument("--steps", type=int, default=steps)
    parser.add_argument("--jobs", type=int, default=2, help="runs side by side, on a thread each")
    parser.add_argument(
        "--work", type=Path, default=Path(work), help="keeps the runs, so that a broken-off one resumes"
    )
    return parser


def train_all(flags: argparse.Namespace, runs: Mapping[str, tuple[str, Sequence[str]]]) -> None:
    """`runs` maps a folder under --work to a variant and its extra settings."""

    def train(name: str) -> None:
        variant, settings = runs[name]
        results = flags.work / name / "results.json"
        if results.exists() and json.loads(results.read_text())["steps"] == flags.steps:
            return
        arguments = [f"an4/ablations/{variant}", f"--data={flags.an4}", f"--out={flags.work / name}", "--threads=1"]
        arguments += [f"--max-steps={flags.steps}", *(f"--set={each}" for each in ("data.test=[]", *settings))]
        with (flags.work / f"{name}.log").open("a") as log:
            subprocess.run([sys.executable, "-m", "asr", "train", *arguments], stdout=log, stderr=log, check=True)

    flags.work.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(flags.jobs) as pool:
        list(pool.map(train, runs))
