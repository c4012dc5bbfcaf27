"""The manual's chains of commands, each on what the one before it wrote, with the kernels that a user gets."""

import io
import json
import shlex
import zipfile

import httpx
import numpy as np
import pytest
import soundfile

from asr.data.corpus import read_corpus
from tests.support import SAMPLE, SAMPLE_TEXT, word_errors
from tests.web.conftest import serve  # noqa: F401

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("default_path")]


@pytest.fixture
def talk(real_data, tmp_path):
    """A minute or so of a chapter, beside its text."""
    utterances = read_corpus(real_data / "librispeech/dev-clean/2428/83699", [])[:12]
    (folder := tmp_path / "talks").mkdir()
    soundfile.write(folder / "talk.mp3", np.concatenate([each.recording().read() for each in utterances]), 16000)
    (folder / "talk.txt").write_text("\n".join(each.text.capitalize() + "." for each in utterances))
    return folder / "talk.mp3"


def test_prepare_train_eval_export_and_transcribe(command, talk, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    status, printed, _ = command("prepare", "talks", "--out", "corpus")
    program, *training = shlex.split(printed.splitlines()[-1].removeprefix("next: "))
    assert (status, program) == (0, "asr") and training[-2:] == ["--out", "runs/mine"]
    status, printed, _ = command(*training, "--max-steps", 2, "--set", "train.batch_seconds=12")
    assert status == 0 and "dev, after:  WER" in printed

    status, printed, _ = command(
        "eval", "corpus/train.jsonl", "--model", "runs/mine", "--json", "--report", "worst.html"
    )
    score, rows = json.loads(printed), (tmp_path / "corpus/train.jsonl").read_text().splitlines()
    assert status == 0 and score["utterances"] == len(rows) > 3 and score["wer"] < 0.2

    assert command("export", "runs/mine", "--out", "mine-hf")[0] == 0
    tuned, exported = (command("transcribe", SAMPLE, "--model", model) for model in ("runs/mine", "mine-hf"))
    assert tuned == exported and word_errors(SAMPLE_TEXT, exported[1]) <= 2


def test_the_pages_training_data_trains(command, serve, talk, tmp_path):  # noqa: F811
    url, recording = f"{serve().url}/lockstep", {"file": (talk.name, talk.read_bytes())}
    reports = httpx.post(f"{url}/transcribe", files=recording, timeout=600).text.splitlines()
    words = [word for row in reports[:-1] for segment in json.loads(row)["segments"] for word in segment["words"]]
    paragraph = {"start": 0, "end": words[-1]["end"], "text": "".join(each["word"] for each in words), "words": words}
    fields = {"format": "zip", "name": talk.name, "transcript": json.dumps({"segments": [paragraph]})}
    answer = httpx.post(f"{url}/download", data=fields, files=recording, timeout=600).raise_for_status()
    archive = zipfile.ZipFile(io.BytesIO(answer.content))
    archive.extractall(data := tmp_path / "my-speech")
    status, printed, _ = command("train", "finetune/tiny", "--data", data, "--out", tmp_path / "run", "--max-steps", 2)
    assert status == 0 and "held-out, after:  WER" in printed
    status, printed, _ = command("eval", data, "--model", tmp_path / "run", "--json")
    score = json.loads(printed)
    assert status == 0 and score["utterances"] == len(archive.namelist()) - 1 > 3 and score["wer"] < 0.2
