import json

import pytest
import soundfile
import torch

import asr
from asr.cli.main import main
from asr.cluster import Cluster
from asr.data.sampler import BucketingSampler
from asr.families import load_model
from asr.families.hub import locate
from asr.train.lora import add_lora, merge_lora
from asr.train.objectives.criterion import Criterion
from asr.train.objectives.distillation import _not_true
from asr.train.pipeline import prepare
from asr.train.recipe_files import load_recipe
from asr.train.run_folder import RunFolder
from tests.support import SAMPLE, assert_well_timed, sample_audio, settings, toy_model, toy_run, words_of

# The model is to learn a word that it would never write by itself.
CLIPS = {"THE MORNING TRAM LEFT THE STATION SEVEN MINUTES LATE": (0, 3.6), "NOBODY ON BOARD SEEMED TO MIND": (3.6, 6)}
SPLITS = ["data.dev=train", "augment.join=0", "train.decoded_clips=0"]
LOW_RANK = ["finetune.weights=lora", "train.peak_rate=1e-3"]


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("corpus")
    (folder / "train").mkdir()
    for number, (start, end) in enumerate(CLIPS.values()):
        soundfile.write(
            folder / f"train/{number}.wav", sample_audio()[round(start * 16000) : round(end * 16000)], 16000
        )
    rows = "".join(f"{number}.wav,{text}\n" for number, text in enumerate(CLIPS))
    (folder / "train/metadata.csv").write_text(f"file_name,text\n{rows}")
    return folder


def finetune(corpus, out, *more, steps=14):
    flags = ["--data", corpus, "--out", out, "--device", "cpu", "--max-steps", steps, *settings(*SPLITS, *more)]
    return ["train", "finetune/tiny", *map(str, flags)]


@pytest.fixture(scope="module")
def tuned(corpus):
    assert main(finetune(corpus, corpus / "out", *LOW_RANK)) == 0
    return corpus / "out"


@pytest.mark.slow
def test_it_learns_the_word_and_keeps_its_style_its_times_and_live_text(tuned, tiny):
    recognizer = asr.load(tuned, device="cpu")
    transcript, stream = recognizer.transcribe(SAMPLE), recognizer.stream(realtime=False)
    assert transcript.text.startswith("The morning tram left") and transcript.text.endswith("over the river.")
    assert_well_timed(transcript)
    starts, before = ([word.start for word in words_of(each)] for each in (transcript, tiny.transcribe(SAMPLE)))
    assert starts == pytest.approx(before, abs=0.15)
    stream.feed(sample_audio())
    stream.finish()
    assert "tram" in stream.transcript.text


@pytest.mark.slow
def test_the_same_command_resumes_and_prints_wer_before_and_after(tuned, corpus, command):
    weights = (tuned / "model.safetensors").read_bytes()
    status, printed, lines = command(*finetune(corpus, tuned, *LOW_RANK))
    before, after = printed.splitlines()
    assert status == 0 and "before: WER" in before and "WER 0.00%" not in before and "after:  WER 0.00%" in after
    assert any("resuming" in line for line in lines) and (tuned / "model.safetensors").read_bytes() == weights
    assert (tuned / "checkpoint.safetensors").stat().st_size < len(weights) / 2  # frozen weights are not stored


@pytest.mark.slow
def test_the_export_is_the_same_model_in_transformers(tuned, command, tmp_path):
    from transformers import WhisperForConditionalGeneration, WhisperProcessor

    assert command("export", tuned, "--out", tmp_path) == (0, "", [])
    theirs, faults = WhisperForConditionalGeneration.from_pretrained(tmp_path, output_loading_info=True)
    processor, audio = WhisperProcessor.from_pretrained(tmp_path), sample_audio()
    features = processor(audio, sampling_rate=16000, return_tensors="pt").input_features
    (text,) = processor.batch_decode(theirs.generate(features, language="en"), skip_special_tokens=True)
    ours = asr.load(tmp_path, device="cpu", precision="fp32").transcribe(SAMPLE, beam_size=1, full_window=True)
    assert not any(faults.values()) and text.strip() == ours.text and "tram" in text
    assert not (tmp_path / "checkpoint.safetensors").exists()
    assert "not empty" in command("export", tuned, "--out", tmp_path)[2][0]
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"lockstep": {"version": 2}}))
    with pytest.raises(asr.AsrError, match="newer Lockstep"):
        asr.load(tmp_path)


@pytest.mark.slow
def test_only_the_encoder_changes_when_asked(corpus, command, tmp_path):
    assert command(*finetune(corpus, tmp_path, "finetune.weights=encoder", "train.peak_rate=1e-5", steps=2))[0] == 0
    new, old = (load_model(folder).module.state_dict() for folder in (tmp_path, locate("tiny")))
    changed = {name.split(".")[0] for name in new if not torch.equal(new[name], old[name])}
    assert changed == {"encoder"}


@pytest.mark.slow
def test_distillation_measures_the_distance_from_the_start(corpus, tmp_path):
    recipe = load_recipe("finetune/tiny", [*SPLITS, "finetune.distil=1", "finetune.weights=all"])
    prepared = prepare(recipe, corpus, RunFolder(tmp_path), Cluster())
    criterion, batch = (
        Criterion(prepared.model, recipe, prepared.train),
        prepared.train.batch(prepared.sampler.epoch(0)[0]),
    )

    def distances():
        terms = criterion.terms(batch, 0)
        return [terms[name].total.item() / terms[name].items for name in ("rivals", "drift")]

    assert distances() == pytest.approx([0, 0], abs=1e-6)  # a teacher in int8 is 0.01 away
    prepared.model.decoder.norm.weight.data *= 0.5
    rivals, drift = distances()
    assert rivals > 0.2 and drift == pytest.approx(0, abs=1e-6)
    for parameter in prepared.model.encoder.norm.parameters():
        parameter.data *= 1.5
    assert distances()[1] == pytest.approx(0.25, rel=1e-3)


def test_the_true_token_is_free_to_rise_among_its_rivals():
    scores, labels = torch.randn(3, 7), torch.tensor([0, 4, 4])
    raised = scores + 5 * torch.nn.functional.one_hot(labels, 7)
    torch.testing.assert_close(_not_true(raised.log_softmax(-1), labels).exp(), _not_true(scores, labels).exp())


def test_low_rank_starts_as_the_model_and_merges_without_a_trace():
    model, audio = toy_model().requires_grad_(False), (torch.randn(1, 8000), torch.tensor([8000]))
    names, start = list(model.state_dict()), model.encode(*audio).output
    add_lora(model, 2)
    assert torch.equal(model.encode(*audio).output, start)
    for parameter in (each for each in model.parameters() if each.requires_grad):
        parameter.data.normal_(std=0.3)
    adapted = model.encode(*audio).output
    merge_lora(model)
    assert list(model.state_dict()) == names and not torch.allclose(adapted, start, atol=0.1)
    torch.testing.assert_close(model.encode(*audio).output, adapted, atol=1e-4, rtol=0)


def test_slowing_never_takes_a_clip_past_the_window():
    sampler = BucketingSampler([29.0] * 20, 60, 0, (0.9, 1.0), window_seconds=30)
    assert {example.speed for batch in sampler.epoch(0) for example in batch} == {1.0}


@pytest.mark.slow
def test_a_model_trained_from_scratch_streams_and_is_fine_tuned(corpus, command, tmp_path):
    assert command(*toy_run(tmp_path), "--out", tmp_path / "own", "--max-steps", 150)[0] == 0
    status, printed, _ = command("live", tmp_path / "train/seven-minutes-late.wav", "--model", tmp_path / "own")
    assert (status, printed) == (0, "seven minutes late\n")
    status, _, (line,) = command("export", tmp_path / "own", "--out", tmp_path / "exported")
    assert status == 1 and "--format onnx" in line and not (tmp_path / "exported").exists()
    clip = tmp_path / "more/train/late.wav"
    clip.parent.mkdir(parents=True)
    clip.write_bytes((tmp_path / "train/seven-minutes-late.wav").read_bytes())
    again = (
        *finetune(tmp_path / "more", tmp_path / "again", "train.peak_rate=3e-3", steps=30),
        "--model",
        tmp_path / "own",
    )
    clip.with_suffix(".txt").write_text("7 minutes late")
    status, _, lines = command(*again)
    assert status == 1 and "vocabulary has no '7'" in lines[-2]
    clip.with_suffix(".txt").write_text("Seven minutes, Tom!")
    assert command(*again)[0] == 0
    assert asr.load(tmp_path / "again").transcribe(clip).text == "seven minutes tom"
