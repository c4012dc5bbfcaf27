"""Decoding and live text on the stand-in device, which fails where a host tensor meets a device tensor."""

import threading
from pathlib import Path

import pytest
import torch

import asr
from asr.backends.cpu.backend import CpuBackend
from asr.backends.select import has_kernels, select_backend
from asr.errors import UsageError
from asr.transcribe.path import Transcriber
from asr.transcribe.prefetch import Prefetch, chain_ahead
from tests.launches import decode_step
from tests.stand_in import CUDA, stand_in_cuda
from tests.support import SAMPLE, SAMPLE_TEXT, sample_audio, toy_model, toy_run, word_errors

NATIVE = Path(__file__).parents[1] / "promises/run-1"


def test_the_stand_in_fails_on_mixed_devices_and_counts_waits():
    with stand_in_cuda() as counts:
        x = torch.ones(3, device="cuda")
        with pytest.raises(RuntimeError, match="on the host and on the device"):
            x + torch.ones(3)
        assert x.device == CUDA and not counts.waits
        assert [x.sum().item(), x.tolist(), len(x[x > 0]), x.cpu().is_cuda] == [3, [1, 1, 1], 3, False]
    assert len(counts.waits) == 4


def test_a_decoder_step_is_replayed_and_seldom_waits():
    counts = decode_step()
    assert counts["steps"] > 25 and counts["host_waits"] <= 1 / 8
    # The prompt's two shapes; then one for the audio, and one for each of two buckets. A bucket warms up for two steps.
    assert counts["attention_shapes"] <= 5 and counts["replayed_steps"] >= counts["steps"] - 4


@pytest.mark.slow
def test_whisper_transcribes_aligns_and_streams():
    audio = sample_audio()
    with stand_in_cuda():
        recognizer = asr.load("tiny", device="auto", precision="fp32")
        assert recognizer._model.module.decoder.norm.weight.is_cuda
        whole, short = recognizer.transcribe_many([SAMPLE, (audio[:56000], 16000)], hotwords=["station"], beam_size=2)
        aligned = recognizer.align((audio[:21000], 16000), "The evening train", language="en", beam_size=1)
        stream = recognizer.stream(language="en", realtime=False)
        for part in (audio[:40000], audio[40000:56000]):
            stream.feed(part)
        stream.finish()
    assert word_errors(SAMPLE_TEXT, whole.text) == word_errors(SAMPLE_TEXT.split(".")[0], short.text) == 0
    assert [each.heard for each in aligned.disagreements] == ["morning"]
    assert word_errors(short.text, stream.transcript.text) == 0


def test_a_model_trained_here_gives_the_cpus_words_in_half_precision(tmp_path):
    toy_run(tmp_path)
    texts = ["nobody on board", "over the river", "seven minutes late", "was rising"]
    with stand_in_cuda():
        recognizer = asr.load(NATIVE, device="cuda")
        assert recognizer._model.module.ctc.weight.dtype == torch.bfloat16
        found = recognizer.transcribe_many(tmp_path / "train" / f"{text.replace(' ', '-')}.wav" for text in texts)
    assert [transcript.text for transcript in found] == texts


def test_attention_takes_no_bias_where_it_needs_none():
    model = toy_model(window_frames=50)
    with stand_in_cuda() as counts:
        select_backend("cuda").prepare_training(model)
        features = model.filterbank(torch.randn(2, 8000, device=CUDA), torch.tensor([8000, 4000], device=CUDA))
        memory = model.encoder.run_layers(model.encoder.stem(*features, full_window=True))
        model.decoder(torch.zeros(2, 1, 5, dtype=torch.long, device=CUDA), model.decoder.start(memory))
    assert counts.unbiased_attentions == 6 and not torch.backends.cuda.cudnn_sdp_enabled()


def test_the_batch_is_sized_from_free_memory(tiny):
    def windows(gigabytes, beam_size):
        with stand_in_cuda(free_bytes=int(gigabytes * 2**30)):
            return select_backend("cuda").batch_limits(30, tiny._model.window_bytes(beam_size)).windows

    assert 1 == windows(0.01, 5) < windows(2, 20) < windows(2, 5) < windows(4, 5) < windows(80, 5) == 256


def test_running_out_of_memory_is_one_line_wherever_it_happens(tiny, monkeypatch):
    def full(*_):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB.\nSee the documentation.")

    monkeypatch.setattr(type(tiny._model), "encode", full)
    for work in (lambda: tiny.stream().feed(sample_audio()), lambda: tiny.transcribe(SAMPLE), lambda: asr.load("tiny")):
        with pytest.raises(asr.AsrError, match=r"\A[^\n]*memory[^\n]*smaller --model\Z"):
            work()


def test_a_card_that_torch_has_no_kernels_for_is_passed_over_or_refused():
    assert [has_kernels(["sm_75", "sm_80", "sm_90a"], *card) for card in ((7, 0), (6, 1), (8, 9), (9, 0), (10, 0))] == [
        *(False, False, True, True, False)
    ]
    assert has_kernels(["sm_80", "compute_90"], 12, 0) and has_kernels(["gfx90a"], 9, 0)
    with stand_in_cuda(capability=(7, 0)):
        assert isinstance(select_backend("auto"), CpuBackend)
        with pytest.raises(UsageError, match=r"no kernels for cuda:0, of compute capability 7\.0"):
            select_backend("cuda")


def test_mps_is_a_device(monkeypatch):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    with pytest.raises(UsageError, match="finds no Apple GPU"):
        asr.load("tiny", device="mps")
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert select_backend("mps").device.type == "mps"


def test_readers_run_ahead_and_change_no_result(tiny, monkeypatch, tmp_path):
    inputs = [(sample_audio()[:21000], 16000), tmp_path / "gone.wav", (torch.zeros(9), 16000), SAMPLE]
    expected = tiny.transcribe_many(inputs, return_errors=True, beam_size=1)
    threads, before, windows = [], threading.active_count(), Transcriber.windows

    def noted(*given):
        threads.append(threading.current_thread())
        return windows(*given)

    monkeypatch.setattr(Transcriber, "windows", noted)
    monkeypatch.setattr(tiny._model.backend, "reader_threads", 2)
    assert list(map(str, tiny.transcribe_many(inputs, return_errors=True, beam_size=1))) == list(map(str, expected))
    assert len(threads) == 4 and threading.current_thread() not in threads and threading.active_count() == before


def test_reading_ahead_is_bounded_passes_errors_on_and_stops_when_it_is_closed():
    def endless(made):
        while True:
            made.append(None)
            yield len(made)

    def broken():
        yield 1
        raise KeyError("late")

    sources, before = [[], [], []], threading.active_count()
    ahead = Prefetch(chain_ahead(map(endless, sources), threads=2, size=3), 2)
    assert next(iter(ahead)) == 1
    ahead.close()
    assert threading.active_count() == before and len(sources[0]) <= 8 and 0 < len(sources[1]) <= 4 and not sources[2]
    items = chain_ahead([[0], broken()], threads=2, size=3)
    assert [next(items), next(items)] == [0, 1]
    with pytest.raises(KeyError, match="late"):
        next(items)
