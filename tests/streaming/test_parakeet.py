"""Parakeet on the encoder's caches: a random one for the mechanism, and scripted passes for what happens at a cut."""

import numpy as np
import pytest
import torch

import asr
from asr.audio.windows import Window
from asr.families.base.model import SearchOptions
from asr.families.model_set import ModelSet
from asr.model.encoder import Encoder
from asr.search.transducer import FramePath, TransducerSearch
from asr.serve.scheduler import Scheduler
from asr.streaming.stream import ServedStream
from asr.transcribe.options import Options
from tests.random_parakeet import write_random_parakeet
from tests.stand_in import stand_in_cuda
from tests.support import sample_audio


@pytest.fixture(scope="module", params=["tdt", "ctc"])
def folder(request, tmp_path_factory):
    write_random_parakeet(folder := tmp_path_factory.mktemp(request.param), request.param == "ctc")
    return folder


@pytest.fixture
def model(folder):
    return asr.load(folder, device="cpu")._model


@pytest.fixture
def passes(monkeypatch):
    """For each of the encoder's, the feature frames of each stream in it."""
    found, step = [], Encoder.step
    monkeypatch.setattr(Encoder, "step", lambda own, *it: found.append([x.shape[1] for x in it[0]]) or step(own, *it))
    return found


@pytest.fixture
def read(model, monkeypatch):
    """Reads a buffer of speech from `start` to `end`, in which the search finds those letters at those times."""

    @torch.inference_mode()
    def read(end, said, start=0.0):
        def run(search):
            found, cut = said.pop(0), live._cut / 16000
            spelled = [(token, round((time - cut) / 0.08)) for text, time in found for token in spell(text)]
            return [FramePath([token for token, _ in spelled], [0.0] * len(spelled), [frame for _, frame in spelled])]

        monkeypatch.setattr(TransducerSearch, "run", run)
        samples = np.resize(sample_audio(), round((end - start) * 16000))
        reading = live.read(Window(start, samples, np.ones(len(samples) // 512)), is_final=False)
        return model.tokenizer.decode(reading.hypothesis.tokens), reading.fixed_until

    def spell(text):
        return model.tokenizer.encode(text.strip(), text[0] == " ")

    with torch.inference_mode():
        live = model.live_search(SearchOptions(1))
    return read


OPENING = [(" a", 0.4), (" b", 1.2), (" c", 2.0), (" d", 2.4), (" e", 3.2), (" f", 3.6)]


@pytest.mark.parametrize(
    ("opening", "following", "text"),
    [
        (OPENING, [(" e", 3.2), (" f", 3.6)], " a b c d e f"),
        (OPENING, [(" d", 3.12), (" e", 3.28)], " a b c d e"),
        (OPENING, [(" c", 3.12), (" d", 3.2), (" e", 3.36)], " a b c d e"),
        (OPENING, [("s", 3.12), (" e", 3.28)], " a b c d e"),
        (OPENING, [(" d", 4.0)], " a b c d d"),
        ([*OPENING[:4], (" d", 3.2)], [(" d", 3.12), (" e", 3.6)], " a b c d d e"),
        ([*OPENING[:4], (" d", 3.2)], [(" d", 3.12), (" d", 3.28)], " a b c d d"),
    ],
)
def test_fixed_words_that_come_again_are_dropped_but_not_real_repeats(read, passes, opening, following, text):
    assert read(4.0, [opening])[1] == pytest.approx(3.12)
    assert read(4.64, [following])[0] == text and passes == [[400], [152]]


def test_speech_that_gets_no_words_is_read_again_without_the_caches(read, passes):
    read(4.0, [OPENING])
    assert read(5.6, [[], [*OPENING, (" g", 4.8)]])[0] == " a b c d e f g" and passes[1:] == [[248], [560]]


def test_the_words_before_a_dropped_pause_join_the_caches(read, passes):
    read(4.0, [OPENING])
    assert read(9.0, [[(" f", 8.0), (" g", 8.4)]], start=8.0)[0] == " g" and passes[1:] == [[100]]


def test_streams_share_a_pass_and_get_the_words_that_they_do_alone(model, passes):
    def streams():
        return [ServedStream(ModelSet(model), Options(language="en", verbatim=True)) for _ in audios]

    audios, scheduler = [sample_audio()[first:][:70_000] for first in (0, 20_000, 60_000)], Scheduler()
    alone, together = streams(), streams()
    for first in range(0, 70_000, 14_000):
        chunks = [audio[first : first + 14_000] for audio in audios]
        expected = list(map(ServedStream.feed, alone, chunks))
        with scheduler._changed:  # the live thread needs it to end a turn, so the chunks wait for the next
            scheduler.live(lambda: None)
            updates = [scheduler.feed(stream, chunk, 16000) for stream, chunk in zip(together, chunks, strict=True)]
        assert [(it.result().tentative, [word.word for word in it.result().words]) for it in updates] == [
            (it.tentative, [word.word for word in it.words]) for it in expected
        ]
    scheduler.close()
    assert [*map(len, passes)].count(3) == 5 and any(it.tentative or it.words for it in expected)


def test_a_stream_that_fails_leaves_the_others_in_its_batch_alone(model):
    scheduler, streams = Scheduler(), [ServedStream(ModelSet(model), Options(language="en")) for _ in range(2)]
    with scheduler._changed:
        scheduler.live(lambda: None)
        bad, good = (
            scheduler.feed(it, sample_audio()[:16_000] * gain, 16000)
            for it, gain in zip(streams, (np.nan, 1), strict=True)
        )
    assert "NaN" in str(bad.exception()) and good.exception() is None and streams[1].seconds == 1
    scheduler.close()


def test_it_gives_the_cpus_words_on_a_gpu(folder):
    def text(device):
        model = asr.load(folder, device=device, precision="fp32")._model
        stream = ServedStream(ModelSet(model), Options(language="en", hotwords=["train"], beam_size=2))
        return [stream.feed(sample_audio()[first : first + 28_000]).tentative for first in (0, 28_000, 56_000)]

    with stand_in_cuda():
        found = text("cuda")
    assert found == text("cpu") and any(found)
