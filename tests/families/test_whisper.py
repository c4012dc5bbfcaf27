import json
import shutil

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file
from torch.testing import assert_close

import asr
from asr.audio.windows import cut_windows
from asr.errors import AsrError, UsageError
from asr.families import load_model
from asr.families.hub import locate
from asr.families.whisper.tokenizer import WhisperTokenizer
from asr.files import read_json
from asr.transcribe.decode import Attempt
from asr.transcribe.language import LanguageTracker
from tests.support import SAMPLE, decoder_of, sample_audio


@torch.no_grad()
def assert_matches_transformers(folder, audio):
    model = load_model(folder)
    ours = model.module.float()
    theirs = transformers.WhisperForConditionalGeneration.from_pretrained(folder, dtype=torch.float32)
    extractor = transformers.WhisperFeatureExtractor(feature_size=theirs.config.num_mel_bins)
    expected = extractor(audio, sampling_rate=16000, return_tensors="pt").input_features
    features, frames = ours.filterbank(torch.from_numpy(audio)[None], torch.tensor([len(audio)]))
    padded = torch.nn.functional.pad(features, (0, 3000 - features.shape[-1]), mode="replicate")
    assert_close(padded, expected, atol=1e-3, rtol=0)
    tokens = torch.tensor([model.tokenizer.prompt("en", "transcribe", "") + model.tokenizer.encode("The morning")])
    output, memory = (
        theirs(expected, decoder_input_ids=tokens),
        ours.encoder.run_layers(ours.encoder.stem(features, frames, full_window=True)),
    )
    assert_close(memory.output, output.encoder_last_hidden_state, atol=1e-3, rtol=0)
    logits = ours.decoder.logits(ours.decoder(tokens[:, None], ours.decoder.start(memory)).hidden[:, 0])
    assert_close(logits, output.logits, atol=1e-3, rtol=0)
    return theirs, expected


@pytest.mark.parametrize("size", ["tiny", pytest.param("base", marks=pytest.mark.slow)])
def test_features_encoder_logits_and_greedy_tokens_match_transformers(size):
    audio = sample_audio()
    audio -= audio.mean()
    theirs, features = assert_matches_transformers(locate(size), audio)
    recognizer, found = asr.load(size, device="cpu", precision="fp32"), []
    for prompt in (None, "THE 8 BUS CAME 5 MINUTES EARLY"):
        ids = prompt and transformers.AutoTokenizer.from_pretrained(locate(size)).get_prompt_ids(prompt, "pt")
        expected = theirs.generate(features, language="en", task="transcribe", prompt_ids=ids)[0].tolist()
        transcript = recognizer.transcribe(
            audio, 16000, language="en", initial_prompt=prompt, beam_size=1, full_window=True
        )
        found.append([token for segment in transcript.segments for token in segment.tokens])
        assert found[-1] == [token for token in expected if token < 50257]
    assert found[0] != found[1]


@pytest.fixture(scope="module")
def turbo_like(tmp_path_factory):
    """Random weights in turbo's shape: 128 mels, a shallow decoder, half precision, in shards."""
    folder = tmp_path_factory.mktemp("turbo")
    sizes = {"d_model": 32, "encoder_layers": 4, "decoder_layers": 1, "encoder_ffn_dim": 48, "decoder_ffn_dim": 80}
    heads = {"encoder_attention_heads": 4, "decoder_attention_heads": 2}
    config = transformers.WhisperConfig(vocab_size=51866, num_mel_bins=128, **sizes, **heads)
    transformers.WhisperForConditionalGeneration(config).half().save_pretrained(folder, max_shard_size="1MB")
    for name in ("tokenizer.json", "generation_config.json"):  # which lists heads that this decoder lacks
        shutil.copyfile(locate("tiny") / name, folder / name)
    return folder


def test_every_size_comes_from_the_config(turbo_like):
    assert len(list(turbo_like.glob("model-*.safetensors"))) > 1
    assert_matches_transformers(turbo_like, sample_audio().repeat(4)[:480_000])
    assert load_model(turbo_like).alignment_heads == ((0, 0), (0, 1))


@pytest.mark.parametrize("precision", ["int8", "fp32"])
def test_weights_stored_in_half_precision_run(turbo_like, precision):
    decoder = decoder_of(asr.load(turbo_like, precision=precision), beam_size=2)
    ((_, result),) = decoder.decode([Attempt(next(cut_windows([sample_audio()[:16000]], 30)), LanguageTracker(), None)])
    assert result.language and torch.tensor(result.hypothesis.scores).isfinite().all()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("model-00001*", "junk", "cannot be read"),
        ("model.safetensors.index.json", None, "has no model.safetensors"),
        ("config.json", "{", "not valid JSON"),
        ("config.json", '{"model_type": "bert"}', "not Whisper, Parakeet or"),
        ("config.json", '{"model_type": "whisper"}', "it lacks"),
        ("tokenizer.json", "{", "needs tokenizer.json"),
    ],
)
def test_a_broken_checkpoint_gets_one_line(turbo_like, tmp_path, name, content, cause):
    folder = shutil.copytree(turbo_like, tmp_path / "model")
    (path,) = folder.glob(name)
    path.unlink() if content is None else path.write_text(content)
    with pytest.raises(AsrError, match=cause) as raised:
        load_model(folder)
    assert "\n" not in str(raised.value) and str(folder) in str(raised.value)


def test_an_english_only_model_has_no_language_or_task_tokens(tmp_path):
    folder = shutil.copytree(locate("tiny"), tmp_path / "model")
    generation = json.loads((folder / "generation_config.json").read_text())
    (folder / "generation_config.json").write_text(json.dumps(generation | {"is_multilingual": False}))
    tokenizer, recognizer = load_model(folder).tokenizer, asr.load(folder)
    assert tokenizer.prompt("en", "transcribe", "") == [tokenizer.start, generation["no_timestamps_token_id"]]
    assert recognizer.transcribe(sample_audio()[:24000], 16000, beam_size=1).language == "en"
    for options in ({"language": "de"}, {"task": "translate"}):
        with pytest.raises(UsageError):
            recognizer.transcribe(SAMPLE, **options)


@pytest.mark.parametrize("files", [["tokenizer.json"], ["vocab.json", "merges.txt", "added_tokens.json"]])
def test_the_tokenizer_round_trips_any_text_from_either_layout(tmp_path, files):
    for name in files:
        shutil.copyfile(locate("tiny") / name, tmp_path / name)
    tokenizer = WhisperTokenizer(tmp_path, {"max_target_positions": 448, "vocab_size": 51865})
    for text in ("Grüße,\u00ad 世界 🙂", "<|endoftext|> <|de|> <|0.02|> stays text"):
        assert tokenizer.decode(tokenizer.encode(text)) == " " + text
    assert len(tokenizer.prompt("de", "translate", "word " * 999)) == 1 + 223 + 4


def variant_of_tiny(folder, weights=dict, **generation):
    """A fine-tune as trainers leave it, without tokenizer files."""
    folder.mkdir()
    shutil.copyfile(locate("tiny") / "config.json", folder / "config.json")
    (folder / "generation_config.json").write_text(
        json.dumps(read_json(locate("tiny") / "generation_config.json") | generation)
    )
    save_file(weights(load_file(locate("tiny") / "model.safetensors")), folder / "model.safetensors", {"format": "pt"})
    return folder


def test_a_fine_tune_keeps_its_language_and_its_own_output_matrix_and_borrows_a_tokenizer(tmp_path):
    def untied(weights):
        output = weights["model.decoder.embed_tokens.weight"].clone()
        output[[morning, evening]] = output[[evening, morning]]
        return weights | {"proj_out.weight": output}

    morning, evening = (load_model(locate("tiny")).tokenizer.encode(word)[0] for word in ("morning", "evening"))
    folder = variant_of_tiny(tmp_path / "tuned", untied, language="<|cy|>")
    load_model(folder).export(exported := tmp_path / "exported")
    for each, precision in ((folder, "fp32"), (exported, "int8")):
        recognizer = asr.load(each, precision=precision)
        assert "The evening train" in recognizer.transcribe(sample_audio(), 16000, language="en").text
        assert (decoder_of(recognizer).language, decoder_of(recognizer, language="auto").language) == ("cy", None)


@pytest.mark.parametrize("share", [(0.6, 1), (0.3, 0.31)])
def test_weights_that_a_broken_copy_filled_with_zeros_are_refused(tmp_path, share):
    path = variant_of_tiny(tmp_path / "copy") / "model.safetensors"
    start, end = (round(each * path.stat().st_size) for each in share)
    with path.open("r+b") as file:
        file.seek(start)
        file.write(bytes(end - start))
    with pytest.raises(AsrError, match=r"model\.safetensors: is damaged"):
        asr.load(path.parent)


def test_a_pruned_decoder_neither_translates_nor_says_what_is_speech(turbo_like):
    recognizer = asr.load(turbo_like, precision="fp32")
    with pytest.raises(AsrError, match="trained to transcribe alone"):
        decoder_of(recognizer, task="translate")
    (window,) = cut_windows([sample_audio()[:16000]], 30)
    assert (
        decoder_of(recognizer, beam_size=1).decode([Attempt(window, LanguageTracker(), None)])[0][1].no_speech
        == window.no_speech
    )
