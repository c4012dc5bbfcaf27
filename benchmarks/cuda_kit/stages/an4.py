"""Trains `an4/transformer` for as many steps as the budget holds, and scores it."""

import json
import math
import os
import signal
import threading
import time
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from asr.backends.select import select_backend
from asr.cluster import Cluster
from asr.errors import Interrupted
from asr.train.checkpoints import Checkpoints
from asr.train.loader import read_shards
from asr.train.pipeline import build_step, prepare, train
from asr.train.recipe import Recipe
from asr.train.recipe_files import load_recipe
from asr.train.run_folder import RunFolder
from benchmarks.cuda_kit.job import Job
from benchmarks.cuda_kit.profiling import synchronised_time
from benchmarks.cuda_kit.speech import write_rows


@dataclass(frozen=True)
class PaceConfig:
    trial_steps: int = 30  # to warm up, and as many again to time
    max_steps: float = math.inf
    scoring_seconds: float = 30.0  # kept for averaging, saving and scoring
    step_share: float = 0.85  # of the other seconds; validation and checkpoints take the rest
    twin_seconds: float = 15.0  # to wait for the other precision's pace


_TOY_PACE = PaceConfig(trial_steps=1, max_steps=6, twin_seconds=0)
_SETTINGS = ["train.validations=20"]  # half the recipe's, for a run that is shorter
_TOY_SETTINGS = ["model.width=32", "model.frontend.channels=4", "model.encoder.layers=1", "decode.beam_size=2"]
_TOY_SETTINGS += ["train.batch_seconds=6"]
_TOY_ROWS = {"train": 40, "test": 3}


def run(job: Job, is_mixed: bool, twin: str) -> None:
    """`twin` is the stage of the other precision. Both take the same number of steps, so that their WERs compare."""
    job.record_warnings()
    pace, data = (_TOY_PACE, _toy_corpus(job)) if job.is_toy else (PaceConfig(), job.kit / "an4")
    settings = _SETTINGS + _TOY_SETTINGS * job.is_toy
    half = "bf16" if job.is_toy else select_backend(job.device).training_precision()
    recipe, precision = load_recipe("an4/transformer", settings), half if is_mixed else "fp32"
    job.record(precision=precision, settings=settings)

    step_seconds, recipe_steps = _try_steps(job, recipe, data, precision, pace.trial_steps)
    affordable = pace.step_share * (job.seconds_left - pace.scoring_seconds) / step_seconds
    steps = max(1, int(min(affordable, recipe_steps, pace.max_steps)))
    job.record(recipe_steps=recipe_steps, affordable_steps=steps)
    steps = min(steps, _affordable_for(replace(job, name=twin), pace.twin_seconds))
    job.record(planned_steps=steps)

    results = _train_until(job, job.seconds_left - pace.scoring_seconds, recipe, steps, data, precision)
    job.record(**{name: results[name] for name in ("steps", "skipped_steps", "training", "scores")})
    job.record(dev=results["validation"][-1], cut_short=results["steps"] < steps)
    wer = results["scores"]["test"]["wer"]
    job.record(summary=f"test WER {wer:.1%} in {precision}, after {results['steps']} of {recipe_steps} steps")


def _try_steps(job: Job, recipe: Recipe, data: Path, precision: str, count: int) -> tuple[float, int]:
    """The seconds that a step takes, and the steps of the whole recipe."""
    prepared = prepare(recipe, data, RunFolder(job.folder / "trial"), Cluster(), job.device)
    steps = math.ceil(recipe.train.epochs * len(prepared.sampler.epoch(0)))
    train_step = build_step(prepared, recipe, select_backend(job.device), steps, precision, Cluster())
    batches, device = prepared.sampler.batches(0), train_step.criterion.device
    with closing(read_shards(prepared.train, batches, recipe, Cluster(), device)) as shards:
        for _ in range(2):
            began = synchronised_time(job.device)
            for number in range(steps // 2, steps // 2 + count):  # half way, when every loss has joined in
                train_step.backward(number, next(shards))
                train_step.update(number)
    return (synchronised_time(job.device) - began) / count, steps


def _affordable_for(twin: Job, patience: float) -> float:
    until = time.time() + patience
    while twin.folder.exists() and time.time() < until and not {"affordable_steps", "errors"} & set(twin.recorded()):
        time.sleep(0.1)
    return twin.recorded().get("affordable_steps", math.inf)


def _train_until(job: Job, seconds: float, recipe: Recipe, steps: int, data: Path, precision: str) -> dict[str, Any]:
    """A run that is slower than its trial is stopped as a scheduler would stop it, and scored as far as it got."""
    out = job.folder / "run"

    def train_for(steps: int) -> dict[str, Any]:
        return train(replace(recipe, train=replace(recipe.train, steps=steps)), data, out, job.device, precision)

    signal.signal(signal.SIGTERM, lambda *_: None)  # the signal is for the training loop, which may be over by then
    timer = threading.Timer(seconds, os.kill, (os.getpid(), signal.SIGTERM))
    timer.start()
    try:
        return train_for(steps)
    except Interrupted:
        _, header = Checkpoints(RunFolder(out)).load_checkpoint()
        return train_for(header["step"])
    finally:
        timer.cancel()


def _toy_corpus(job: Job) -> Path:
    source, folder = job.kit / "an4", job.folder / "data"
    folder.mkdir()
    for split, count in _TOY_ROWS.items():
        rows = map(json.loads, (source / f"{split}.jsonl").read_text().splitlines()[:count])
        moved = (row | {"audio_filepath": str(source / row["audio_filepath"])} for row in rows)
        write_rows(folder / f"{split}.jsonl", moved)
    return folder
