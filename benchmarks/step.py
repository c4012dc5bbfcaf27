"""The time of a training step on a CPU, and the share of it that each kind of operator takes."""

import argparse
import re
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import median

import torch

from asr.backends.cpu.backend import CpuBackend
from asr.cli.process import tune_process
from asr.cluster import Cluster
from asr.train.loader import read_shards
from asr.train.objectives.criterion import Criterion
from asr.train.pipeline import prepare
from asr.train.recipe_files import load_recipe
from asr.train.run_folder import RunFolder
from asr.train.step import TrainStep
from benchmarks.measure import describe_machine, print_header, print_row
from benchmarks.training import SPLITS, write_splits

_KINDS = {
    "Matrix products": r"aten::(mm|addmm|bmm)$",
    "Convolutions": r"aten::.*conv",
    "Fused attention": r"aten::.*attention",
    "Norms, softmax and CTC": r"aten::.*(norm|softmax|ctc)",
    "Adam": r"aten::.*adam",
    "Copies, fills and indexing": r"aten::_?(copy|fill|zero|cat|index|gather|scatter|.*pad)",
    "Other operators": r"aten::",
    "Python and autograd": "",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("librispeech", type=Path, help="the folder that holds dev-clean")
    parser.add_argument("--recipe", default="librispeech/mini")
    parser.add_argument("--steps", type=int, default=12, help="in each of five rounds")
    flags = parser.parse_args()
    tune_process()
    recipe = load_recipe(flags.recipe, SPLITS)
    with tempfile.TemporaryDirectory() as scratch:
        write_splits(flags.librispeech / "dev-clean", 300, data := Path(scratch, "data"))
        prepared = prepare(recipe, data, RunFolder(Path(scratch, "out")), Cluster())
    CpuBackend().prepare_training(prepared.model)
    train_step = TrainStep(Criterion(prepared.model, recipe, prepared.train), recipe.train, 1000, "fp32", Cluster())
    shards = list(read_shards(prepared.train, iter(prepared.sampler.epoch(0)[: flags.steps]), recipe, Cluster()))

    def run() -> float:
        began = time.perf_counter()
        for shard in shards:
            train_step.backward(500, shard)  # half way, when every loss has joined in
            train_step.update(500)
        return time.perf_counter() - began

    seconds = median([run() for _ in range(6)][1:])
    speed = sum(shard.seconds for shard in shards) / seconds
    print(f"{describe_machine('torch')}\n{seconds / len(shards):.3f} s a step, {speed:.0f} audio seconds a second\n")
    with torch.profiler.profile() as profile:
        profiled = run()
    spent = Counter()
    for event in profile.key_averages():
        spent[next(kind for kind, names in _KINDS.items() if re.match(names, event.key))] += event.self_cpu_time_total
    spent["Python and autograd"] += 1e6 * profiled - spent.total()
    print_header("Kind", "Share of a step")
    for kind, microseconds in spent.most_common():
        print_row(kind, f"{microseconds / spent.total():.0%}")


if __name__ == "__main__":
    main()
