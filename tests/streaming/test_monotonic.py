"""Streams of a toy model with a chunked encoder and monotonic attention, which has learned the sample by heart."""

import gc

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import asr
from asr.audio.windows import Window
from asr.families.base.model import SearchOptions
from asr.model.encoder import Encoder
from asr.search.online import Node, OnlineSearch
from asr.streaming.stream import ServedStream
from asr.text.normalise import fold
from asr.transcribe.options import Options
from tests.stand_in import stand_in_cuda
from tests.support import SAMPLE_TEXT, STREAMING_MODEL, assert_well_timed, sample_audio, words_of


@pytest.fixture(scope="module")
def recognizer():
    return asr.load(STREAMING_MODEL, device="cpu")


def commits(recognizer, audio, size, **options):
    """The stream, and each word with the seconds that had been fed when it came."""
    stream, found = recognizer.stream(realtime=False, **options), []
    for end in range(size, len(audio) + size, size):
        found += [(word, end / 16000) for word in stream.feed(audio[end - size : end]).words]
    return stream, found + [(word, np.inf) for word in stream.finish().words]


def test_words_come_soon_and_the_same_for_pieces_of_any_size(recognizer):
    stream, found = commits(recognizer, sample_audio(), 1600)
    assert stream.transcript.text == fold(SAMPLE_TEXT) == recognizer.transcribe(sample_audio(), 16000).text
    assert np.median([at - word.end for word, at in found]) < 0.7
    assert_well_timed(stream.transcript)
    for size in (37, 9001, 10**6):
        assert [word for word, _ in commits(recognizer, sample_audio(), size)[1]] == words_of(stream.transcript)


@pytest.mark.parametrize("size", [333, 5120, 20_001])
@torch.inference_mode()
def test_the_encoder_gives_what_it_does_for_the_masked_clip(recognizer, size, monkeypatch):
    model, audio, outputs = recognizer._model, sample_audio()[:50_001], []
    monkeypatch.setattr("asr.families.native.live.normalise_level", lambda samples: samples)
    monkeypatch.setattr(OnlineSearch, "advance", lambda _, memory, is_last=False: outputs.append(memory.output))
    live = model.live_search(SearchOptions(3))
    for end in range(size, len(audio) + size, size):
        live.read(Window(0.0, audio[:end], np.zeros(0)), is_final=end >= len(audio))
    encoder, features = model.module.encoder, model.module.filterbank(torch.tensor(audio)[None], torch.tensor([50_001]))
    assert_close(torch.cat(outputs, 1), encoder.run_layers(encoder.stem(*features), chunk=8).output, atol=1e-4, rtol=0)


@pytest.mark.parametrize("seconds", [1.7, 2.9, 5.3])
def test_later_audio_changes_no_committed_word(recognizer, seconds):
    audio, place = sample_audio(), round(16000 * seconds)
    _, original = commits(recognizer, audio, 1600)
    stream, _ = commits(recognizer, np.append(audio[:place], audio[::-1][:40_000]), 1600)
    early = [word for word, at in original if at <= seconds]
    assert len(early) > 2 and words_of(stream.transcript)[: len(early)] == early


@torch.inference_mode()
def test_a_head_waits_for_its_stop_and_the_last_frames_bring_the_stop_token(recognizer):
    model, audio = recognizer._model, torch.tensor(sample_audio()[:58_000])[None]
    encoder, search = model.module.encoder, OnlineSearch(model.module, model.tokenizer, 3, 0.5, [])
    cache, heard = encoder.start(), []
    *chunks, last = model.module.filterbank(audio, torch.tensor([58_000]))[0][0].split(32, 1)
    for chunk in chunks:
        search.advance(encoder.step([chunk], [cache])[0])
        cache.keep(8)
        heard.append(nodes := search.agreed + search.disputed)
        assert all(node.stops.max() < search.frames for node in nodes)
    assert [*map(len, heard)] == sorted(map(len, heard)) and len(heard[2]) < len(heard[-1]) / 2
    search.advance(encoder.step([last], [cache])[0], is_last=True)
    assert model.tokenizer.decode([node.token for node in search.agreed]).endswith("seven minutes late")
    assert search.agreed[-1].following.scores.argmax() == model.tokenizer.stop and not search.disputed


def test_ctc_goes_on_when_a_head_never_stops():
    recognizer = asr.load(STREAMING_MODEL, device="cpu")
    recognizer.module.decoder.blocks[0].cross_attention.offset.data[0] = -100
    stream, found = commits(recognizer, sample_audio()[:58_000], 1600)
    assert stream.transcript.text == fold(SAMPLE_TEXT.split(".")[0]) and found[3][1] < 3


def test_the_stops_move_along_the_audio(recognizer):
    stream, last = ServedStream(recognizer._models, Options()), []
    for first in range(0, 56_000, 1600):
        stream.feed(sample_audio()[first : first + 1600])
        last += [time for _, time in stream.stops.tokens[-1:]]
        assert all(time <= stream.stops.scanned + 1e-6 <= stream.seconds + 1e-6 for _, time in stream.stops.tokens)
    assert last[0] < 1 and last[-1] > 2.5 and len(set(last)) > 7
    assert "".join(text for text, _ in stream.stops.tokens).startswith(" the morning train")


def test_hotwords_and_a_language_model_are_heard(recognizer, tmp_path):
    (tmp_path / "lm.txt").write_text("the morning trains left\n" * 50)
    plain, biased = (
        commits(recognizer, sample_audio()[:32_000], 8000, **options)[0].transcript.text
        for options in ({"hotwords": ["morning"]}, {"lm": tmp_path / "lm.txt", "lm_weight": 5})
    )
    assert plain.startswith("the morning train left") and biased.startswith("the morning trains left")


def test_it_streams_on_a_gpu():
    with stand_in_cuda():
        stream, _ = commits(asr.load(STREAMING_MODEL, device="cuda"), sample_audio()[:58_000], 8000, hotwords=["train"])
    assert stream.transcript.text == fold(SAMPLE_TEXT.split(".")[0])


@pytest.mark.slow
def test_work_and_memory_stay_flat_in_speech_without_a_pause(recognizer, monkeypatch):
    """Its caches are full after seconds, and its search begins anew as often. `benchmarks live_hour` runs an hour."""

    def held():
        gc.collect()  # a finished search is a cycle, which would count until the collector happens to run
        found = gc.get_objects()
        tensors = {each.untyped_storage().data_ptr(): each for each in found if type(each) is torch.Tensor}
        return sum(type(each) is Node for each in found), sum(it.untyped_storage().nbytes() for it in tensors.values())

    frames, step = [], Encoder.step
    monkeypatch.setattr(Encoder, "step", lambda own, *it: frames.append(it[0][0].shape[1]) or step(own, *it))
    stream, audio, sizes = recognizer.stream(realtime=False), sample_audio()[2400:53_600], []
    for count in range(60):
        assert not stream.feed(audio).ends_utterance
        sizes += [held()] if count % 20 > 14 else []
    early, late = np.max(sizes[:5], 0), np.max(sizes[-5:], 0)
    assert (late < 1.2 * early).all() and set(frames) == {32} and len(frames) == pytest.approx(600, abs=1)
    assert stream.transcript.text.count("station") > 50
