"""Runs that are looked at before they end, other kinds of model, and what leaves a run."""

import json
import shutil
import subprocess
import sys
import tomllib
from dataclasses import replace
from pathlib import Path

import pytest
import sentencepiece
import soundfile
import torch
from torch.testing import assert_close

import asr
from asr.audio.recording import Recording, normalise_level
from asr.cli.main import main
from asr.cluster import Cluster
from asr.data.clips import Clip
from asr.data.sampler import BucketingSampler
from asr.data.utterance import Utterance
from asr.errors import UsageError
from asr.families import load_model
from asr.families.hub import locate
from asr.families.native.tokenizer import PieceTokenizer
from asr.train.pipeline import prepare
from asr.train.recipe_files import load_recipe
from asr.train.run_folder import RunFolder
from asr.train.sources.languages import clip_languages
from tests.support import NO_CHANCE, SAMPLE, SAMPLE_PARTS, assert_well_timed, sample_audio, settings, toy_run

PROMISES = Path(__file__).parents[1] / "promises"
WITHOUT_TORCH = """
import json, sys, itertools, numpy, onnxruntime, soundfile
folder, *paths = sys.argv[1:]
tokens = [line.rpartition(" ")[0] for line in open(f"{folder}/tokens.txt", encoding="utf-8")]
session, clips = onnxruntime.InferenceSession(f"{folder}/model.onnx"), [soundfile.read(it)[0] for it in paths]
def texts(clips):
    lengths = numpy.array([len(it) for it in clips])
    samples = numpy.stack([numpy.pad(it, (0, lengths.max() - len(it))) for it in clips]).astype("float32")
    best = (row[:count].argmax(1) for row, count in zip(*session.run(None, {"samples": samples, "lengths": lengths})))
    return ["".join(tokens[it] for it, _ in itertools.groupby(row) if it).replace("\u2581", " ") for row in best]
assert "torch" not in sys.modules and texts(clips) == [texts([it])[0] for it in clips]
print(json.dumps(texts(clips)))
"""


@pytest.fixture(scope="module")
def ctc_alone(tmp_path_factory):
    """Of characters, on centred features, and with the keys of a decoder's losses left in the recipe."""
    folder, keys = tmp_path_factory.mktemp("ctc"), ["loss.ctc_weight=1", "model.pieces=char", "loss.guidance=ctc"]
    keys += ["loss.intermediate_ctc=0.3", "train.batch_seconds=11", "augment.speeds=[1]", "train.decoded_clips=4"]
    keys += ["model.frontend.centred=true"]
    assert main([*toy_run(folder), *settings(*NO_CHANCE, *keys), "--out", f"{folder}/out", "--max-steps", "200"]) == 0
    return folder / "out"


def test_ctc_alone_learns_characters_and_is_a_model_like_any_other(ctc_alone, command):
    results, recognizer = json.loads((ctc_alone / "results.json").read_text()), asr.load(ctc_alone)
    assert results["scores"]["train"]["wer"] == results["validation"][-1]["wer"] == 0 < results["validation"][0]["wer"]
    assert not any("decoder" in name for name in recognizer.module.state_dict())
    assert len(recognizer._model.tokenizer.encode("was rising")) == len(" was rising")
    clip = ctc_alone.parent / "train/was-rising.wav"
    found = recognizer.transcribe(clip, hotwords=["rising"], lm=clip.with_suffix(".txt"))
    assert found.text == recognizer.align(clip, "was rising").text == "was rising"
    assert_well_timed(found)
    assert command("live", clip.with_stem("seven-minutes-late"), "--model", ctc_alone)[1] == "seven minutes late\n"


def test_the_card_has_the_recipe_the_data_and_the_scores_and_no_path(ctc_alone):
    card = (ctc_alone / "model-card.md").read_text()
    assert "| `train` | 8 | 0.0 | not known |" in card and "| `train` | 23 | 0.0 (0.0 to 0.0) | 0.0 |" in card
    assert tomllib.loads(card.split("```toml")[1].strip("`\n"))["loss"]["ctc_weight"] == 1
    assert str(ctc_alone.parent) not in card


@pytest.mark.slow
@pytest.mark.parametrize("name", ["conformer-1", "streaming-1", "on-encoder-1", "ctc"])
def test_onnx_runtime_gives_the_same_greedy_text_without_torch(name, ctc_alone, command, tmp_path, monkeypatch):
    run = ctc_alone if name == "ctc" else PROMISES / name
    monkeypatch.chdir(tmp_path)
    assert command("export", run, "--format", "onnx") == (0, "", [f"asr: wrote {run.name}-onnx"])
    soundfile.write("quiet.wav", 0.02 * sample_audio()[2400:20000] + 0.1, 16000, "FLOAT")
    soundfile.write("short.wav", sample_audio()[8000:8900], 16000)
    paths, model = [SAMPLE, "quiet.wav", "short.wav", *ctc_alone.parent.glob("train/*.wav")], load_model(run)
    printed = subprocess.check_output([sys.executable, "-c", WITHOUT_TORCH, f"{run.name}-onnx", *paths])

    def greedy(path):
        samples = torch.from_numpy(normalise_level(Recording(path).read()))
        encoded = model.module.float().encode(samples[None], torch.tensor([len(samples)])).output
        return model.tokenizer.decode(model.module.ctc_scores(encoded)[0].argmax(1).unique_consecutive().tolist())

    assert json.loads(printed) == list(map(greedy, paths)) and len(set(json.loads(printed))) > 5
    assert b"site-packages" not in Path(f"{run.name}-onnx/model.onnx").read_bytes()


def test_a_run_that_was_stopped_and_each_checkpoint_work_as_a_model(command, tmp_path):
    run, toy = shutil.copytree(PROMISES / "run-1", tmp_path / "run"), toy_run(tmp_path)
    (run / "model.safetensors").unlink()
    clip = tmp_path / "train/over-the-river.wav"
    for model in (run, run / "checkpoint.safetensors", run / "best/step-60.safetensors"):
        assert command("transcribe", clip, "--model", model)[:2] == (0, "over the river\n")
    shutil.copy(run / "checkpoint.safetensors", lost := tmp_path / "train")
    assert "must be in its run" in command("transcribe", clip, "--model", lost / "checkpoint.safetensors")[2][0]
    status, _, lines = command("train", run, *toy[2:], "--out", run, "--max-steps", 61)
    assert status == 0 and any("dev: " in line and "WER " in line for line in lines)
    assert sum("said: " in line for line in lines) == sum("heard: " in line for line in lines) == 3


@pytest.mark.parametrize("weights", ["all", "lora"])
def test_a_fine_tunes_checkpoint_is_the_model_that_it_would_save(command, tmp_path, weights):
    flags = [*toy_run(tmp_path)[2:], "--model", PROMISES / "conformer-1", "--out", tmp_path / "out", "--max-steps", 2]
    keys = settings("data.dev=train", f"finetune.weights={weights}", "train.peak_rate=1e-3", "data.skip_bad=true")
    assert command("train", "finetune/tiny", *flags, *keys)[0] == 0
    paths = tmp_path / "out", tmp_path / "out/checkpoint.safetensors", PROMISES / "conformer-1"
    saved, loaded, start = (load_model(path).module.state_dict() for path in paths)
    assert_close(loaded, saved)
    assert not torch.equal(loaded["ctc.weight"], start["ctc.weight"])


def test_a_users_vocabulary_may_be_in_capitals_with_its_own_special_tokens(toy, command, tmp_path):
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=map(str.upper, SAMPLE_PARTS),
        model_prefix=str(tmp_path / "theirs"),
        vocab_size=30,
        user_defined_symbols=["<blk>", "<sos/eos>"],
        **{"unk_id": 2, "bos_id": -1, "eos_id": -1, "minloglevel": 2},
    )
    tokenizer, run = PieceTokenizer.read(tmp_path / "theirs.model"), [*toy, "--max-steps", 1, "--out"]
    assert tokenizer.size == 31 and tokenizer.decode(tokenizer.encode("the river")) == " THE RIVER"
    assert command(*run, tmp_path / "out", "--set", f"model.pieces={tmp_path}/theirs.model")[0] == 0
    assert load_model(tmp_path / "out").tokenizer.serialized == tokenizer.serialized
    (tmp_path / "data/train/was-rising.txt").write_text("was jazz")
    assert "has no 'jz'" in command(*run, tmp_path / "b", "--set", f"model.pieces={tmp_path}/theirs.model")[2][-2]
    (tmp_path / "theirs.model").write_text("junk")
    assert (
        "not a SentencePiece" in command(*run, tmp_path / "c", "--set", f"model.pieces={tmp_path}/theirs.model")[2][-1]
    )


def test_each_clip_gets_its_rows_language_or_its_texts_and_an_accent_adds_none():
    texts = {"de": "Der Zug kam sieben Minuten zu spät an.", "es": "EL TREN LLEGÓ CON SIETE MINUTOS DE RETRASO"}
    truth, tokenizer = ["de"] * 6 + ["es"] * 4, load_model(locate("tiny")).tokenizer
    clips = [Clip(Utterance(code, "", texts[code], "a.csv:2"), 1) for code in truth]

    def truly(some):
        return [clip.utterance.id for clip in some]

    assert clip_languages(clips, [], tokenizer, truly) == clip_languages(clips, ["es", "de"], tokenizer, None) == truth
    assert set(clip_languages(clips[:6] * 2, [], tokenizer, lambda _: ["de"] * 8 + ["nl"] * 4)) == {"de"}
    stated = [replace(clip, utterance=replace(clip.utterance, language="French")) for clip in clips[:1]]
    assert clip_languages(stated + clips, [], tokenizer, truly) == ["fr", *truth]
    with pytest.raises(UsageError, match=r"a\.csv:2: is in fr"):
        clip_languages(stated, ["de", "es"], tokenizer, None)
    batches = BucketingSampler([1.0] * 10, 9, 0, join=1, join_seconds=5, kinds=truth).epoch(0)
    examples = [[truth[clip] for clip in each.clips] for batch in batches for each in batch]
    assert len(examples) < 10 and all(len(set(each)) == 1 for each in examples)


@pytest.mark.slow
def test_fine_tuning_on_two_languages_tags_each_clip(real_data, tmp_path):
    recipe = load_recipe("finetune/tiny", ["decode.beam_size=1", "data.skip_bad=true"])
    prepared = prepare(recipe, real_data / "fleurs", RunFolder(tmp_path), Cluster())
    data, tags = prepared.train, prepared.train.tokenizer.languages
    assert sorted(prepared.source.languages) == ["de", "es"]
    for examples in prepared.sampler.epoch(0):
        for example, tag in zip(examples, data.batch(examples).inputs[:, 1].tolist(), strict=True):
            assert {tags[data.clips[clip].utterance.id.split("-")[1]] for clip in example.clips} == {tag}


def test_a_run_that_starts_from_a_checkpoint_keeps_it_as_it_was(command, tmp_path):
    parent, out = shutil.copytree(PROMISES / "run-1", tmp_path / "parent"), tmp_path / "out"
    run = ["train", "finetune/tiny", *toy_run(tmp_path)[2:], "--model", parent / "checkpoint.safetensors", "--out", out]
    run += ["--max-steps", 1, *settings("data.dev=train", "data.skip_bad=true", "finetune.weights=lora")]
    assert command(*run)[0] == 0
    saved = (out / "model.safetensors").read_bytes()
    shutil.rmtree(parent)
    assert command(*run)[0] == 0 and (out / "model.safetensors").read_bytes() == saved
    assert str(tmp_path) not in (out / "model-card.md").read_text()
    moved = out.rename(tmp_path / "moved")
    assert_close(*(load_model(each).module.state_dict() for each in (moved, moved / "checkpoint.safetensors")))
