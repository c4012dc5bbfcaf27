"""Decoding on the device gives what the CPU gives. No test here needs a download."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from huggingface_hub import try_to_load_from_cache

import asr
from asr.audio.windows import cut_windows
from asr.backends.cuda.static import StaticConfig
from asr.families.base.model import SearchOptions
from asr.families.model_set import ModelSet
from asr.recognizer import loader_for
from asr.text.trie import Trie
from tests.random_whisper import TOY, force_lengths, forced_length, write_checkpoint
from tests.support import SAMPLE, SAMPLE_TEXT, assert_well_timed, sample_audio, toy_run, word_errors, words_of

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("device", "exact_fp32")]

RUN = Path(__file__).parents[1] / "promises" / "run-1"
LEARNED = ["nobody on board", "over the river", "seven minutes late", "was rising"]
BEAM, WHOLE_BEAM = SearchOptions(5), SearchOptions(5, translates=True)  # the second is neither pruned nor guarded


@pytest.fixture(scope="module")
def load_random(tmp_path_factory):
    folder = write_checkpoint(tmp_path_factory.mktemp("whisper"), TOY)

    def load(device, precision="fp32"):
        model = loader_for(device, precision).load(folder)
        # As on a GPU. Given one window at a time, a CPU would merge frames, which changes the scores.
        model.backend.encoder_batch = max(2, model.backend.encoder_batch)
        force_lengths(model)
        return model

    return load


@pytest.fixture(scope="module")
def windows():
    """Of unlike lengths, so that they finish at different steps, and some run through several sizes of cache."""
    (whole,) = cut_windows([sample_audio()], 30.0)
    thrice = whole.extended(whole.samples, whole.speech).extended(whole.samples, whole.speech)
    return [thrice.between(start, end) for start, end in ((0, 21), (1, 8), (3.7, 6), (0, 1.3), (2, 14), (6, 8.4))]


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    toy_run(folder := tmp_path_factory.mktemp("clips"))
    return [folder / "train" / f"{text.replace(' ', '-')}.wav" for text in LEARNED]


@torch.inference_mode()
def search(model, windows, options=BEAM):
    return model.search(model.encode(windows), [model.tokenizer.prompt("en", "transcribe", "")] * len(windows), options)


def tokens_of(hypotheses):
    return [each.tokens for each in hypotheses]


def streamed(recognizer, **options):
    stream, audio = recognizer.stream(realtime=False, **options), sample_audio()
    updates = [stream.feed(audio[first : first + 8000]) for first in range(0, len(audio), 8000)]
    return [([word.word for word in each.words], each.tentative) for each in (*updates, stream.finish())]


@pytest.mark.parametrize("options", [SearchOptions(1), WHOLE_BEAM, BEAM], ids=["greedy", "beam", "guarded"])
def test_a_batch_has_the_tokens_that_the_cpu_gives_each_window_alone(load_random, device, windows, options):
    found, on_cpu = search(load_random(device), windows, options), load_random("cpu")
    expected = [search(on_cpu, [window], options)[0] for window in windows]
    assert tokens_of(found) == tokens_of(expected)
    # The audio and the position must both count, or a wrong cache could give the right tokens.
    assert len({tuple(each.tokens[:4]) for each in found}) > 1 and len(set(found[0].tokens)) > 20
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.scores == pytest.approx(theirs.scores, abs=5e-3)
        torch.testing.assert_close(ours.attention, theirs.attention, atol=2e-3, rtol=0)


def test_hotwords_change_the_tokens_as_on_the_cpu(load_random, device, windows):
    model, on_cpu = load_random(device), load_random("cpu")
    words = [model.tokenizer.piece(token).decode() for token in range(300, TOY.text_tokens, 10)]
    options = SearchOptions(5, translates=True, hotwords=Trie.of_phrases(words, model.tokenizer))
    found = tokens_of(search(model, windows[1:4], options))
    assert found == [search(on_cpu, [window], options)[0].tokens for window in windows[1:4]]
    assert found != tokens_of(search(model, windows[1:4], WHOLE_BEAM))


def test_a_search_keeps_nothing_from_the_one_before(load_random, device, windows):
    model = load_random(device)
    first = tokens_of(search(model, windows))
    search(model, windows[2:4])
    assert tokens_of(search(model, windows[::-1])) == first[::-1]


def test_windows_that_wait_for_a_row_get_the_tokens_that_they_get_at_once(load_random, cuda, windows):
    model, copies = load_random(cuda), StaticConfig.max_rows // len(windows) + 2
    assert tokens_of(search(model, windows * copies)) == tokens_of(search(model, windows)) * copies


@pytest.mark.parametrize("precision", ["auto", "fp32"])
def test_most_steps_are_replayed_as_graphs(load_random, cuda, windows, precision, monkeypatch):
    kind, replays = type(torch.cuda.CUDAGraph()), []
    monkeypatch.setattr(kind, "replay", lambda graph, replay=kind.replay: replays.append(replay(graph)))
    (longest, *_) = search(load_random(cuda, precision), windows)
    assert len(replays) > len(longest.tokens) / 2


def test_threads_can_share_a_model(load_random, device, windows, in_thread):
    def tokens_in_thread(batch):
        with in_thread():
            return tokens_of(search(model, batch))

    model, batches = load_random(device), [windows[1:3], windows[2:4], windows[3:], windows[1:2]]
    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(tokens_in_thread, batches))
    assert together == [tokens_of(search(model, batch)) for batch in batches]


def test_half_precision_scores_its_text_as_fp32_does(load_random, device, windows, half_precision):
    found, exact = search(load_random(device, half_precision), windows, WHOLE_BEAM), load_random("cpu")
    prompt = exact.tokenizer.prompt("en", "transcribe", "")
    for window, hypothesis in zip(windows, found, strict=True):
        with torch.inference_mode():
            forced = exact.force_align(exact.encode([window]), prompt, hypothesis.tokens)
        errors = (torch.tensor(hypothesis.scores) - torch.tensor(forced.scores))[:-1].abs()
        assert len(errors) == forced_length(window.seconds) and errors.mean() < 0.3


def test_sampling_draws_other_text_of_the_same_length(load_random, device, windows):
    model = load_random(device)
    drawn, greedy = (tokens_of(search(model, windows, SearchOptions(1, heat))) for heat in (1.0, 0.0))
    assert drawn != greedy and list(map(len, drawn)) == list(map(len, greedy))


def test_a_stream_continues_its_prefix_as_on_the_cpu(load_random, device):
    found, expected = (streamed(asr.Recognizer(ModelSet(load_random(each))), language="en") for each in (device, "cpu"))
    assert found == expected


@pytest.mark.parametrize("hotwords", [[], ["river", "station"]], ids=["plain", "hotwords"])
def test_a_trained_model_writes_and_times_its_words_as_on_the_cpu(device, clips, hotwords):
    found = asr.load(RUN, device=device, precision="fp32").transcribe_many(clips, hotwords=hotwords)
    on_cpu = asr.load(RUN, device="cpu", precision="fp32")
    expected = [on_cpu.transcribe(clip, hotwords=hotwords) for clip in clips]
    assert [each.text for each in found] == [each.text for each in expected]
    # So weak a model writes a hotword even where it was not said.
    assert "station" in found[0].text if hotwords else [each.text for each in found] == LEARNED
    for ours, theirs in zip(found, expected, strict=True):
        assert_well_timed(ours)
        starts = [word.start for word in words_of(theirs)]
        assert [word.start for word in words_of(ours)] == pytest.approx(starts, abs=0.05)


def test_a_trained_model_writes_the_same_in_half_precision(device, clips, half_precision):
    assert [
        each.text for each in asr.load(RUN, device=device, precision=half_precision).transcribe_many(clips)
    ] == LEARNED


def test_a_trained_model_streams_as_on_the_cpu(device):
    found, expected = (streamed(asr.load(RUN, device=each, precision="fp32")) for each in (device, "cpu"))
    assert found == expected and any(words for words, _ in found)


@pytest.mark.parametrize("precision", ["auto", "fp32"])
def test_pretrained_whisper_transcribes_a_batch(device, precision):
    if not isinstance(try_to_load_from_cache("openai/whisper-tiny", "model.safetensors"), str):
        pytest.skip("Whisper tiny is not on this machine")
    recognizer = asr.load("tiny", device=device, precision=precision)
    whole, short = recognizer.transcribe_many([SAMPLE, (sample_audio()[:56000], 16000)], hotwords=["station"])
    assert word_errors(SAMPLE_TEXT, whole.text) == word_errors(SAMPLE_TEXT.split(".")[0], short.text) == 0
