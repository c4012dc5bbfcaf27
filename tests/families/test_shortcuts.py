"""Which checkpoints take the encoder's shortcuts."""

import json
import shutil
from unittest import mock

import pytest
import torch
from safetensors.torch import load_file, save_file

import asr
from asr.audio.windows import cut_windows
from asr.cluster import Cluster
from asr.families import family_of, load_model
from asr.families.hub import locate
from asr.families.whisper import shortcuts
from asr.families.whisper.shortcuts import Shortcuts
from asr.families.whisper.subsampling import ThinningConfig
from asr.model.pretrained import PretrainedSubsampling
from asr.train.pipeline import prepare
from asr.train.recipe_files import load_recipe
from asr.train.run_folder import RunFolder
from asr.train.sources.pretrained import Pretrained
from tests.support import sample_audio, toy_run

TINY = Shortcuts(ThinningConfig(), ((1.0, 0.3),))


def train_elsewhere(folder):
    """As an adapter on one of the decoder's matrices would."""
    weights = {name: each.clone() for name, each in load_file(folder / "model.safetensors").items()}
    weights["model.decoder.layers.2.self_attn.v_proj.weight"] += 1e-3
    save_file(weights, folder / "model.safetensors")


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(locate("tiny"), tmp_path / "copy")


def test_a_measured_checkpoint_is_known_in_any_folder_and_precision(copy, tmp_path):
    model = load_model(copy)
    model.module.half()
    model.export(tmp_path / "half")
    assert model.shortcuts == load_model(tmp_path / "half").shortcuts == TINY


def test_any_other_gets_the_full_window_and_keeps_it_when_it_is_exported(copy, tmp_path):
    train_elsewhere(copy)
    load_model(copy).export(tmp_path / "exported")
    for folder in (copy, tmp_path / "exported"):
        model = asr.load(folder, device="cpu")._model
        with torch.inference_mode():
            memory = model.encode(list(cut_windows([sample_audio()[:16000]], 30))).memory
        assert memory.output.shape[1] == 1500 and model.pads_every_window
    assert family_of(copy).build(model.description).encoder.stem.thinning is None


def test_a_model_tuned_here_thins_as_it_did_in_training_until_another_trainer_changes_it(copy, tmp_path, monkeypatch):
    fine, model = ThinningConfig(margin=25, max_group=4), load_model(copy)
    monkeypatch.setitem(
        shortcuts.MEASURED, shortcuts.fingerprint(model.module.state_dict()), Shortcuts(fine, TINY.merges)
    )
    model = load_model(copy)
    model.module.decoder.norm.weight.data = model.module.decoder.norm.weight + 0.01
    model.save(out := tmp_path / "tuned")
    assert model.module.encoder.stem.thinning == fine and load_model(out).shortcuts == Shortcuts(fine)
    train_elsewhere(out)
    assert load_model(out).shortcuts == Shortcuts()


def test_what_the_first_releases_stored_thins_as_it_did_in_their_training(copy):
    train_elsewhere(copy)
    config = json.loads((copy / "config.json").read_text()) | {"lockstep": {"version": 1, "beam_size": 3}}
    (copy / "config.json").write_text(json.dumps(config))
    model, trained = load_model(copy), ThinningConfig(margin=12, tail=4, max_group=16)
    assert (model.shortcuts, model.beam_size) == (Shortcuts(trained), 3)
    assert family_of(copy).build(config).encoder.stem.thinning == trained  # as the encoder of a model trained here


@pytest.mark.parametrize("kind", ["finetune", "encoder"])
def test_a_run_keeps_the_thinning_that_it_began_with(copy, tmp_path, kind):
    train_elsewhere(copy)
    toy_run(tmp_path / "data")
    out = RunFolder(tmp_path / "run")
    start = ["finetune/tiny", f'finetune.model="{copy}"', "finetune.language=en", "finetune.restyle=false"]
    if kind == "encoder":
        start = [
            "custom/pretrained",
            f'model.frontend.model="{copy}"',
            "data.feature_gigabytes=0",
            "model.vocabulary=40",
        ]
    recipe = load_recipe(start[0], [*start[1:], "data.dev=[train]", "data.test=[]"])

    def thinning():
        with mock.patch.object(Pretrained, "_score"), mock.patch.object(PretrainedSubsampling, "fit"):
            stem = prepare(recipe, tmp_path / "data", out, Cluster()).model.encoder.stem
        out.checkpoint.touch()
        return (stem.source.stem if kind == "encoder" else stem).thinning

    assert [thinning(), thinning()] == [None, None]
    first_release = {key: value for key, value in json.loads(out.description.read_text()).items() if key != "shortcuts"}
    out.description.write_text(json.dumps(first_release))
    assert [thinning(), thinning()] == [ThinningConfig(margin=12, tail=4, max_group=16)] * 2
