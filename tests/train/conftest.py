import pytest

from asr.backends.select import select_backend
from asr.cluster import Cluster
from asr.train.loader import read_shards
from asr.train.pipeline import build_step, prepare
from asr.train.recipe_files import load_recipe
from asr.train.run_folder import RunFolder
from tests.support import NO_CHANCE, toy_run


@pytest.fixture
def toy(tmp_path):
    return toy_run(tmp_path / "data")


@pytest.fixture
def make_train_step(toy, tmp_path_factory, tmp_path):
    """Returns a `TrainStep` on the toy corpus, without randomness, and one global batch of all its clips."""

    def make(*settings, precision="fp32", device="cpu", no_chance=NO_CHANCE):
        recipe = load_recipe(toy[1], [*no_chance, "train.batch_seconds=20", *settings])
        prepared = prepare(recipe, tmp_path / "data", RunFolder(tmp_path_factory.mktemp("run")), Cluster())
        shards = read_shards(prepared.train, prepared.sampler.batches(0), recipe, Cluster())
        return build_step(prepared, recipe, select_backend(device), 100, precision, Cluster()), next(shards)

    return make
