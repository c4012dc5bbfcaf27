"""What users have stored must open in every later version. These files are never made again; a new format adds its own.

run-1 is what `asr train` left after 60 steps of its recipe.toml, on the corpus of `toy_run`.
conformer-1 is the model of 200 steps of that recipe, with Conformer blocks and the depthwise frontend.
on-encoder-1 is the model of 200 steps of that recipe, on the frozen encoder of run-1.
streaming-1 is the model of its recipe.toml, which tests/streaming/test_monotonic.py runs.
"""

import json
import shutil
from pathlib import Path

import pytest

import asr
from tests.support import toy_run

RUN = Path(__file__).with_name("run-1")


def test_a_model_of_version_1_still_writes_what_it_did(tmp_path):
    toy_run(tmp_path)
    recognizer = asr.load(RUN, device="cpu", precision="fp32")
    for text in ("nobody on board", "over the river", "seven minutes late", "was rising"):  # the ones that it learned
        assert recognizer.transcribe(tmp_path / "train" / f"{text.replace(' ', '-')}.wav").text == text


def test_a_run_and_a_recipe_of_version_1_still_resume(command, tmp_path):
    out, (train, _, *flags) = shutil.copytree(RUN, tmp_path / "out"), toy_run(tmp_path)
    status, _, lines = command(train, RUN / "recipe.toml", *flags, "--out", out, "--max-steps", 62)
    assert status == 0 and any("resuming at step 60" in line for line in lines)
    assert json.loads((out / "results.json").read_text())["steps"] == 62


@pytest.mark.parametrize("name", ["conformer-1", "on-encoder-1"])
def test_other_shapes_of_version_1_still_write_what_they_did(tmp_path, name):
    toy_run(tmp_path)
    recognizer = asr.load(RUN.with_name(name), device="cpu", precision="fp32")
    for text in ("left the station", "nobody on board", "seven minutes late", "the morning train"):
        assert recognizer.transcribe(tmp_path / "train" / f"{text.replace(' ', '-')}.wav").text == text
