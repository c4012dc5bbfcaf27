"""Runs side by side: the keys that differ, their dev curves, and their WER with a paired interval."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from asr.errors import AsrError, UsageError
from asr.files import numbered_lines, read_json, replacing
from asr.schema import parse
from asr.tensor_files import load_header
from asr.text.error_rates import Errors, bootstrap_interval
from asr.train.recipe import Recipe
from asr.train.run_folder import RunFolder, flattened

Scores = dict[str, tuple[str, Errors]]  # for each utterance, its reference and its errors
_CURVES = {
    "wer": "Dev WER",
    "cross_entropy": "Dev cross entropy",
    "ctc": "Dev CTC loss",
    "accuracy": "Dev token accuracy",
}


@dataclass(frozen=True)
class Run:
    name: str
    settings: dict[str, Any]
    history: list[dict[str, float]]
    scores: dict[str, Scores]  # by split; none until it has finished

    @classmethod
    def read(cls, path: Path) -> "Run":
        folder = RunFolder(path)
        if not folder.description.exists():
            raise UsageError(f"{path}: holds no training run")
        try:
            stored, history = read_json(folder.description), []
            # Parsed first, so that keys added since the run began take their defaults.
            settings = flattened(asdict(parse(Recipe, stored["recipe"]))) | {"(the corpus)": stored["data"][:8]}
            if folder.checkpoint.exists():
                history = load_header(folder.checkpoint, "checkpoint")["history"]
            elif (path / "results.json").exists():
                history = read_json(path / "results.json")["validation"]
            scores = {file.parent.name: _read_scores(file) for file in sorted(path.glob("scores/*/utterances.jsonl"))}
        except (KeyError, TypeError, ValueError, UsageError) as error:
            raise AsrError(f"{path}: its run is damaged, or from a newer Lockstep: {error}") from error
        return cls(str(path), settings, history, scores)


def differences(runs: Sequence[Run]) -> str:
    keys = dict.fromkeys(key for run in runs for key in run.settings)
    rows = [[key, *(json.dumps(run.settings[key]) if key in run.settings else "" for run in runs)] for key in keys]
    rows = [row for row in rows if len(set(row[1:])) > 1]
    return _table([["Key", *(run.name for run in runs)], *rows]) if rows else "No key differs."


def scores(runs: Sequence[Run]) -> str:
    """Each split's first run is its base."""
    rows = [["Split", "Run", "WER % (95%)", "Against the first (95%, paired)"]]
    for split in dict.fromkeys(split for run in runs for split in run.scores):
        scored = [run for run in runs if split in run.scores]
        for run in scored:
            own = run.scores[split]
            wer = _interval(
                [each.word_errors for _, each in own.values()], [each.words for _, each in own.values()], ""
            )
            rows.append([split, run.name, wer, "" if run is scored[0] else _against(scored[0].scores[split], own)])
    unfinished = [f"{run.name} has no scores yet." for run in runs if not run.scores]
    caveat = "The intervals cover the choice of utterances, and not the seed."
    return "\n".join([_table(rows), caveat, *unfinished] if len(rows) > 1 else unfinished)


def plot_curves(runs: Sequence[Run], path: Path) -> None:
    names = [name for name in _CURVES if any(name in means for run in runs for means in run.history)] or ["accuracy"]
    figure = Figure(figsize=(4 * len(names), 3.4), layout="constrained")
    for name, axes in zip(names, figure.subplots(1, len(names), squeeze=False)[0], strict=True):
        for run in runs:  # even with no points, so that a run has one colour throughout
            points = [means for means in run.history if name in means]
            axes.plot([means["step"] for means in points], [means[name] for means in points], ".-")
        axes.set(title=_CURVES[name], xlabel="step")
        axes.grid(alpha=0.3)
    labels = [run.name.replace("$", r"\$") for run in runs]  # or it would be typeset as a formula
    figure.legend(axes.lines, labels, loc="outside lower center", ncols=min(len(runs), len(names)), frameon=False)
    with replacing(path) as scratch:
        figure.savefig(scratch, format=path.suffix[1:].lower(), dpi=100)


def _read_scores(path: Path) -> Scores:
    rows = (json.loads(line) for _, line in numbered_lines(path))
    return {row["id"]: (row["reference"], Errors(**row["errors"])) for row in rows}


def _against(base: Scores, other: Scores) -> str:
    """On the utterances that both scored against the same words."""
    shared = [name for name in base if name in other and base[name][0] == other[name][0]]
    if not shared:
        return "no utterance in common"
    gaps = [other[name][1].word_errors - base[name][1].word_errors for name in shared]
    part = "" if len(shared) == len(base) == len(other) else f", on the {len(shared)} utterances in common"
    return _interval(gaps, [base[name][1].words for name in shared], "+") + part


def _interval(errors: Sequence[int], words: Sequence[int], sign: str) -> str:
    rates = sum(errors) / max(sum(words), 1), *bootstrap_interval(errors, words)
    return "{} ({} to {})".format(*(f"{100 * rate:{sign}.2f}" for rate in rates))


def _table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
