import json
import shutil

import numpy as np
import pytest
import torch
import transformers
from torch.nn.utils.rnn import pad_sequence
from torch.testing import assert_close

import asr
from asr.audio.windows import Window, cut_windows
from asr.errors import AsrError
from asr.families import load_model, model_names
from asr.families.base.model import SearchOptions
from asr.families.model_set import ModelSet
from asr.families.parakeet.pauses import ShortenedMemory, frames_to_keep
from asr.families.parakeet.scripts import SCRIPTS
from asr.recognizer import loader_for
from asr.text.identify import text_languages
from tests.launches import transducer_step
from tests.random_parakeet import write_random_parakeet
from tests.stand_in import stand_in_cuda
from tests.support import SAMPLE, assert_well_timed, sample_audio, words_of, write_manifest


@pytest.fixture(scope="module", params=["tdt", "ctc"])
def pair(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    return folder, write_random_parakeet(folder, request.param == "ctc")


@pytest.fixture
def folder(pair):
    return pair[0]


def clips():
    audio = sample_audio()
    return [audio[:50_000], audio[60_000:77_777], audio[20_000:24_600]]


def their_inputs(theirs, audio):
    extractor = transformers.ParakeetFeatureExtractor(theirs.config.encoder_config.num_mel_bins)
    return extractor(audio, sampling_rate=16000, return_tensors="pt")


@torch.no_grad()
def test_features_and_encoder_match_transformers_in_a_padded_batch(pair):
    (folder, theirs), audios = pair, clips()
    ours = load_model(folder).module
    samples = pad_sequence(list(map(torch.from_numpy, audios)), batch_first=True)
    features, frames = ours.filterbank(samples, torch.tensor(list(map(len, audios))))
    memory = ours.encoder(features, frames)
    for clip, audio in enumerate(audios):
        inputs = their_inputs(theirs, audio)
        expected = theirs.encoder(**inputs, output_attention_mask=True)
        assert (frames[clip], memory.frames[clip]) == (inputs.attention_mask.sum(), expected.attention_mask.sum())
        assert_close(features[clip].T[: frames[clip]], inputs.input_features[0, : frames[clip]], atol=1e-3, rtol=0)
        count = memory.frames[clip]
        assert_close(memory.output[clip, :count], expected.last_hidden_state[0, :count], atol=1e-3, rtol=0)


@torch.no_grad()
def test_batched_greedy_tokens_match_transformers(pair):
    (folder, theirs), expected = pair, []
    model = asr.load(folder, precision="fp32")._model
    for audio in clips():
        if isinstance(theirs, transformers.ParakeetForCTC):
            steps = theirs.generate(**their_inputs(theirs, audio))[0].unique_consecutive()
        else:
            steps = theirs.generate(**their_inputs(theirs, audio), max_new_tokens=500).sequences[0]
        expected.append(steps[steps != model.module.head.blank].tolist())
    windows = [Window(0.0, audio, audio[:0]) for audio in clips()]
    assert [each.tokens for each in model.search(model.encode(windows), [[]] * 3, SearchOptions(1))] == expected
    assert len({token for tokens in expected for token in tokens}) > 3


@torch.no_grad()
def test_int8_stays_close_to_fp32(folder):
    audio, modules = torch.from_numpy(sample_audio()), (asr.load(folder, precision=name) for name in ("fp32", "int8"))
    inputs = load_model(folder).module.filterbank(audio[None], torch.tensor([len(audio)]))
    exact, fast = (each._model.module.encoder(*inputs).output for each in modules)
    assert 0 < (exact - fast).norm() < 0.05 * exact.norm()


def test_it_transcribes_aligns_streams_and_is_scored(folder, command, tmp_path):
    model, recognizer = ["--model", folder], asr.load(folder)
    for options in ({}, {"beam_size": 3, "hotwords": ["train"]}):
        transcript = recognizer.transcribe(SAMPLE, **options)
        assert_well_timed(transcript)
        assert transcript.text and all(0 < word.probability <= 1 for word in words_of(transcript))
    assert "-->" in command("transcribe", SAMPLE, *model, "--output-format", "srt")[1]
    aligned = recognizer.align((sample_audio()[:21_000], 16000), "The morning train.")
    assert_well_timed(aligned)
    assert aligned.text == "The morning train."
    assert command("live", SAMPLE, *model)[0] == 0
    manifest = write_manifest(tmp_path / "a.jsonl", [{"path": str(SAMPLE), "text": recognizer.transcribe(SAMPLE).text}])
    assert json.loads(command("eval", manifest, "--json", *model)[1])["wer"] == 0


def test_only_the_middle_of_a_pause_is_left_out_and_later_words_keep_their_times(folder):
    audio = np.concatenate([sample_audio()[:56_000], np.zeros(32_000, np.float32), sample_audio()[60_000:]])
    (window,), model = cut_windows([audio], 30), asr.load(folder)._model
    kept = frames_to_keep(window, count := -(-(len(window.samples) // 160) // 8), 0.08)
    left_out = np.setdiff1d(np.arange(count), kept) * 0.08
    assert {*np.arange(47, 66) * 0.08} <= {*left_out}
    assert not any(start < time + 0.04 < end for time in left_out for start, end in [(0.2, 3.3), (5.65, 7.6)])
    with torch.inference_mode():
        encoded = model.encode([window.between(0, 4), window])
        peaks = model.search(encoded, [[], []], SearchOptions(1))[1].times.peaks
    if isinstance(encoded.memory, ShortenedMemory):  # the transducer's
        assert encoded.memory.frames[1] == len(kept) and max(peaks) > len(kept) * 0.08
        assert not any(3.8 < each < 5.2 for each in peaks)


def test_the_language_is_read_from_the_text():
    for code, text in (("de", "Der Zug kam zu spät an."), ("fr", "Le train est en retard."), ("ru", "Поезд опоздал.")):
        found = text_languages(text, tuple(SCRIPTS))
        assert max(found, key=found.get) == code and len(found) == 25


def test_what_it_cannot_do_gets_one_line(folder, command, tmp_path):
    for flags, reason in (
        (["--task", "translate"], "cannot translate"),
        (["--initial-prompt", "Hi."], "cannot take an initial prompt"),
        (["--temperature", 1], "cannot take a temperature"),
        (["--language", "ja"], "'ja'"),
    ):
        status, _, (line,) = command("transcribe", SAMPLE, "--model", folder, *flags)
        assert status == 2 and reason in line
    assert command("export", folder, "--out", tmp_path / "out") == (0, "", [])
    assert model_names()["parakeet"] == "nvidia/parakeet-tdt-0.6b-v3" and "parakeet-ctc" in model_names()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("model.safetensors", "junk", "cannot be read"),
        ("config.json", '{"model_type": "parakeet_tdt"}', "it lacks"),
        ("tokenizer.json", "{", "needs a tokenizer.json"),
    ],
)
def test_a_broken_checkpoint_gets_one_line(folder, tmp_path, name, content, cause):
    copy = shutil.copytree(folder, tmp_path / "model")
    (copy / name).write_text(content)
    with pytest.raises(AsrError, match=cause) as raised:
        load_model(copy)
    assert "\n" not in str(raised.value) and str(copy) in str(raised.value)


def test_the_cuda_path_gives_the_cpus_words_and_seldom_waits(folder):
    def run(device):
        recognizer = asr.Recognizer(ModelSet(loader_for(device, "fp32").load(folder)))
        audios = [(each, 16000) for each in clips()]
        found = recognizer.transcribe_many(audios, language="de", full_window=True)  # only a CPU shortens pauses
        found += recognizer.transcribe_many(audios, hotwords=["train"], beam_size=2, full_window=True)
        return [each.text for each in found], words_of(recognizer.align(audios[0], "the train"))[0].word

    expected = run("cpu")
    with stand_in_cuda():
        assert run("cuda") == expected
    counts = transducer_step(folder)
    assert counts["steps"] >= 32 and counts["host_waits"] <= 1 / 8 + 2 / counts["steps"]
