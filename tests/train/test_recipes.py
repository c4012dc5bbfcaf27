from dataclasses import asdict
from pathlib import Path

import pytest

from asr.errors import UsageError
from asr.schema import parse
from asr.train.recipe import Recipe
from asr.train.recipe_files import as_toml, load_recipe, shipped_recipes


@pytest.mark.parametrize("name", shipped_recipes())
def test_a_shipped_recipe_loads_and_survives_being_stored_or_printed(name, tmp_path):
    assert parse(Recipe, asdict(load_recipe(name))) == load_recipe(name)
    (tmp_path / "copy.toml").write_text(as_toml(name))
    assert load_recipe(str(tmp_path / "copy.toml")) == load_recipe(name)


def test_every_recipe_is_listed_with_its_own_result_or_none(command):
    listed = {
        line.split()[0]: line.split(maxsplit=1)[1] for line in command("recipes")[1].splitlines() if line[0] != " "
    }
    assert listed.keys() == shipped_recipes().keys()
    assert listed["librispeech/960h"] == "never run in full" and "4.8% WER" in listed["an4/transformer"]
    assert "4.8%" not in command("recipes", "an4/transformer")[1]


def test_recipes_extend_one_another_key_by_key(tmp_path):
    (tmp_path / "a.toml").write_text('extends = "an4/transformer"\nloss.sampling = { kind = "parallel", rounds = 3 }\n')
    (tmp_path / "b.toml").write_text('\ufeffextends = "a.toml"\r\n[model.encoder]\r\nlayers = 1\r\n')
    recipe = load_recipe(str(tmp_path / "b.toml"), ["loss.sampling.final=0.5", "data.train=a,b", "train.clip=2"])
    assert recipe.model.encoder.layers == 1 and recipe.model.width == load_recipe("an4/transformer").model.width
    assert (recipe.loss.sampling.rounds, recipe.loss.sampling.final, recipe.data.train) == (3, 0.5, ("a", "b"))
    assert load_recipe(str(tmp_path / "b.toml"), ["loss.sampling.kind=two-pass"]).loss.sampling.kind == "two-pass"
    (tmp_path / "a.toml").write_text('extends = "b.toml"')
    with pytest.raises(UsageError, match="extends itself"):
        load_recipe(str(tmp_path / "b.toml"))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("train.peek_rate=1", "did you mean train.peak_rate"),
        ("trian.epochs=1", "did you mean train"),
        ("model.layers=2", r"did you mean model\.(en|de)coder\.layers"),
        ("train.epochs=many", "must be a number"),
        ("train.peak_rate=nan", "must be a number"),
        ("train.save_every=true", "whole number"),
        ("model.dropout=1.5", "below 1"),
        ("model.width=100", "multiple"),
        ("model=3", "must be a table"),
        ("augment.speeds=[]", "at least one"),
        ("model.decoder.attention=monotone", "did you mean monotonic"),
        ("loss.guidance=ctc loss.guidance.width=1", "loss.guidance.width is for another kind"),
        ("loss.guidance=ctc loss.guidance.layers=[0,-1]", r"loss.guidance.layers\[1] must be 0 or more"),
        ("version=2", "version must be 1"),
        ("epochs", "key=value"),
        ("model.ctc=false", "ctc_weight"),
        ("model.ctc=false loss.ctc_weight=0 decode.ctc_weight=0 loss.guidance=ctc", "spans from CTC"),
        ("loss.guidance=ctc loss.guidance.layers=[6]", "numbered from 0"),
        ("model.decoder.generation=cut-at-stop loss.sampling=parallel", "no previous token"),
        ("loss.error_rate=mixer loss.sampling=parallel", "its own samples"),
    ],
)
def test_a_bad_setting_is_refused_with_its_reason(settings, cause):
    with pytest.raises(UsageError, match=cause):
        load_recipe("librispeech/100h", settings.split())


def test_the_frontend_may_be_given_by_its_bare_name():
    assert load_recipe("custom/small", ["model.frontend=conv2d"]).model.frontend == Recipe().model.frontend


def test_the_manual_names_every_key():
    def keys(table):
        return {key for name, value in table.items() for key in (keys(value) if isinstance(value, dict) else [name])}

    manual = (Path(__file__).parents[2] / "docs/recipes.md").read_text()
    assert {
        key for name in shipped_recipes() for key in keys(asdict(load_recipe(name))) if f"{key}`" not in manual
    } == set()
