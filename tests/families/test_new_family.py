"""A family is one folder and one line. This one has no Transformer and no search, and every command takes it."""

import json

import pytest
import torch
from torch import nn

from asr import families
from asr.families.base.family import Family
from asr.families.base.model import Capabilities, SpeechModel
from asr.model.memory import Memory
from asr.search.timed import TimedHypothesis
from asr.text.tokenizer import Tokenizer
from tests.support import SAMPLE, write_manifest

FRAME = 320


class Words(Tokenizer):
    start, stop, suppressed, language = 0, 1, (), "en"
    words = ("", "", "loud")

    def encode(self, text, begins_word=True):
        return [2] * len(text.split())

    def piece(self, token):
        return f" {self.words[token]}".encode()

    def prompt(self, language, task, context):
        return []

    def normalise(self, text, language):
        return text


class Loudness(SpeechModel):
    """Writes "loud" for each second and a half."""

    module, tokenizer, capabilities = nn.Identity(), Words(), Capabilities()
    beam_size, max_seconds, frame_seconds = 1, 30.0, FRAME / 16000

    def encode_samples(self, samples, lengths, full_window):
        frames = samples.unfold(1, FRAME, FRAME)
        return Memory(frames, torch.zeros(frames.shape[:2]), lengths // FRAME)

    def search(self, encoded, prompts, options):
        return [self.spread(frames, [2] * (frames // 75)) for frames in encoded.memory.frames.tolist()]

    def force_align(self, encoded, prompt, tokens):
        return self.spread(int(encoded.memory.frames[0]), tokens)

    def spread(self, frames, tokens):
        middles = [(2 * place + 1) * frames // (2 * len(tokens)) for place in range(len(tokens))]
        return TimedHypothesis.at_frames(tokens, [0.0] * len(tokens), middles, self.tokenizer, self.frame_seconds)


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.setattr(families, "FAMILIES", [*families.FAMILIES, Family("Loudness", ("loud",), lambda _: Loudness())])
    (tmp_path / "config.json").write_text('{"model_type": "loud"}')
    return ["--model", tmp_path, "--device", "cpu"]


def test_it_transcribes_aligns_streams_and_is_scored(model, command, tmp_path):
    assert command("transcribe", SAMPLE, *model)[1].split() == ["loud"] * 5
    (tmp_path / "text.txt").write_text("loud loud quiet loud loud")
    assert [row.split()[4] for row in command("align", SAMPLE, tmp_path / "text.txt", *model)[1].splitlines()] == [
        *("loud", "loud", "quiet", "loud", "loud")
    ]
    assert set(command("live", SAMPLE, *model)[1].split()) == {"loud"}
    manifest = write_manifest(tmp_path / "a.jsonl", [{"path": str(SAMPLE), "text": "loud " * 4}])
    assert json.loads(command("eval", manifest, "--json", *model)[1])["wer"] == 0.25


def test_what_it_cannot_do_gets_one_line(model, command, tmp_path):
    for flags, reason in (
        (["--task", "translate"], "knows only English, so it cannot translate"),
        (["--initial-prompt", "Hi."], "cannot take an initial prompt"),
        (["--hotwords", tmp_path / "config.json"], "cannot take hotwords"),
        (["--temperature", 1], "cannot take a temperature"),
    ):
        assert command("transcribe", SAMPLE, *model, *flags) == (2, "", [f"asr: this model {reason}"])
    status, _, (line,) = command("export", tmp_path, "--out", tmp_path / "out")
    assert status == 1 and "cannot be exported" in line
