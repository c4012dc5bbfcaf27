"""Training and decoding need nothing but the offline node's packages and the kit's wheels."""

import re
import subprocess
import sys
import tomllib

import pytest

from benchmarks.kit import PACKAGES
from benchmarks.tables import ROOT
from tests.random_whisper import TOY, write_checkpoint
from tests.support import SAMPLE, toy_run

ON_THE_NODE = "filelock huggingface_hub numpy safetensors sentencepiece tensorboard tokenizers torch tqdm"
# A module that is None cannot be imported.
SCRIPT = """
import sys
absent, out, whisper, sample, *train = sys.argv[1:]
sys.modules.update(dict.fromkeys(absent.split()))
import asr
from asr.audio.recording import Recording
from asr.cli.main import main
from asr.families.model_set import ModelSet
from asr.recognizer import loader_for
from tests.random_whisper import force_lengths

assert main([*train, "--out", out, "--max-steps", "1", "--set", "decode.beam_size=1"]) == 0
force_lengths(model := loader_for("cpu", "fp32").load(whisper))
recognizer, audio = asr.Recognizer(ModelSet(model)), Recording(sample, seconds=1).read()
recognizer.transcribe(audio, 16000, language="en", beam_size=2, hotwords=["train"])
stream = recognizer.stream(language="en")
stream.feed(audio)
print(stream.finish())
"""


@pytest.mark.slow
def test_training_and_decoding_import_none_of_the_apps_packages(tmp_path):
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    absent = {re.match(r"[\w-]+", each)[0] for each in declared} - {*ON_THE_NODE.split(), *PACKAGES}
    assert {"av", "fastapi", "gradio", "starlette", "uvicorn"} <= absent
    whisper = write_checkpoint(tmp_path / "whisper", TOY)
    arguments = [" ".join(absent).replace("-", "_"), tmp_path / "out", whisper, SAMPLE, *toy_run(tmp_path)]
    done = subprocess.run([sys.executable, "-c", SCRIPT, *arguments], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0 and "Update(" in done.stdout, done.stderr
