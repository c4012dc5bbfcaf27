"""What the manual shows must go on working: today's examples, and those of each release, which are in examples.md."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

from asr.cli.main import build_parser, main
from asr.cli.migration import translated
from asr.train.recipe_files import load_recipe
from tests.support import SAMPLE, sample_audio
from tests.web.conftest import serve  # noqa: F401

ROOT = Path(__file__).parents[2]
TEXT = "".join(
    map(Path.read_text, [Path(__file__).with_name("examples.md"), ROOT / "README.md", *ROOT.glob("docs/*.md")])
)


def blocks(language):
    return sorted(set(re.findall(rf"```{language}\n(.*?)```", TEXT, re.DOTALL)))


def test_every_command_is_accepted():
    commands = {each for block in blocks("sh") for each in re.findall(r"(?:^|[ /])asr ([^>#\n]+)", block, re.MULTILINE)}
    assert len(commands) > 40
    for command in commands:
        flags = build_parser().parse_args(translated(shlex.split(command)))
        if command.startswith("train"):
            load_recipe(flags.recipe, flags.set)


@pytest.mark.parametrize("code", blocks("python"), ids=lambda code: code.splitlines()[-1][:40])
def test_every_program_runs(code, tiny, request, tmp_path, monkeypatch, capsys):
    for name in ("talk.m4a", "asr/sample.flac"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copyfile(SAMPLE, tmp_path / name)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("asr.load", lambda *_, **__: tiny)
    if "7860" in code:
        code = code.replace("http://127.0.0.1:7860", request.getfixturevalue("serve")().url)
    if "mini-onnx" in code:
        main(["export", str(Path(__file__).with_name("conformer-1")), "--format", "onnx", "--out", "mini-onnx"])
        soundfile.write("clip.wav", sample_audio()[2400:20_000], 16000)
    chunks = np.array_split(sample_audio()[:40_000].repeat(3), 2)
    if "PCM at 24 kHz" in code:
        chunks = [(32767 * each[::2]).astype("<i2").tobytes() for each in chunks]
    exec(code, names := {"asr": __import__("asr"), "chunks": chunks})
    if "logits" in names:
        assert len(names["layers"]) == 4 and names["states"].shape == (names["weights"].shape[2], 384)
        assert names["logits"][3:-1].argmax(1).tolist() == names["text"]
    else:
        assert "train" in capsys.readouterr().out
