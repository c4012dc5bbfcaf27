"""Run in two processes: whatever each one's passes do, both get the gradient of the whole batch."""

import os
import sys
from datetime import timedelta
from functools import partial
from pathlib import Path
from unittest import mock

import pytest
import torch
from torch.testing import assert_close

from asr.backends.select import select_backend
from asr.cluster import Cluster
from asr.errors import AsrError
from asr.train.gradients import GradientConfig, Gradients
from asr.train.loader import read_shards
from asr.train.pipeline import build_step, prepare
from asr.train.recipe_files import load_recipe
from asr.train.run_folder import RunFolder


def check_cases(cluster, recipe_path, folder, *settings):
    recipe = load_recipe(recipe_path, [*settings, "train.batch_seconds=20"])
    prepared = prepare(recipe, Path(folder, "data"), RunFolder(Path(folder, f"out-{cluster.rank}")), Cluster())
    shard = next(read_shards(prepared.train, prepared.sampler.batches(0), recipe, Cluster()))
    alone = build_step(prepared, recipe, select_backend("cpu"), 9, "fp32", Cluster())
    alone.backward(1, shard)
    pairs = shard.passes[0].split(2.5 * shard.passes[0].samples.shape[1] / 16000)
    assert [len(batch.samples) for batch in pairs] == [2, 2, 2, 2]

    def check(shares, out_of_memory_at=()):
        """Returns how many all-reduces had begun whenever a backward pass reached the first layer."""
        begun = []

        def at_first_layer(_):
            begun.append(started.call_count)
            if cluster.rank == 1 and len(begun) in out_of_memory_at:
                raise torch.OutOfMemoryError

        with mock.patch("asr.train.step.Gradients", partial(Gradients, config=GradientConfig(bucket_bytes=8192))):
            step = build_step(prepared, recipe, select_backend("cpu"), 9, "fp32", cluster)
        with (
            mock.patch.object(torch.distributed, "all_reduce", wraps=torch.distributed.all_reduce) as started,
            prepared.model.encoder.stem.convolutions[0].weight.register_hook(at_first_layer),
        ):
            step.backward(1, shard._replace(passes=shares[cluster.rank]))
        if len(out_of_memory_at) < 2:
            assert_close(step.optimiser.gradients, alone.optimiser.gradients, atol=1e-5, rtol=0)
        return begun

    *earlier, last = check([pairs[:3], pairs[3:]])
    assert not any(earlier) and last > 10
    check([[], pairs])
    check([pairs, []])
    assert len(check([pairs[:2], pairs[2:]], [1])) == (2, 5)[cluster.rank]  # before anything was sent
    assert len(check([pairs[:2], pairs[2:]], [2])) == (2, 6)[cluster.rank]  # after most of it was
    if cluster.rank == 1:
        with pytest.raises(AsrError, match="single clip"):
            check([pairs[:3], pairs[3:]], range(99))
    else:
        check([pairs[:3], pairs[3:]], range(99))
    assert cluster.all_reduce(torch.ones(())) == 2  # and they are still in step


def run(*arguments):
    cluster = Cluster(int(os.environ["RANK"]), 2)
    with mock.patch("asr.cluster._TIMEOUT", timedelta(minutes=2)), cluster.connected():  # so a deadlock fails
        check_cases(cluster, *arguments)


if __name__ == "__main__":
    run(*sys.argv[1:])
