"""Encoding ahead on spare cores changes no result, does no work twice, and holds little."""

import threading
from concurrent.futures import Future

import numpy as np
import pytest
import torch

from asr.audio import SAMPLE_RATE
from asr.audio.recording import Recording
from asr.audio.windows import Window
from asr.backends.base import BatchLimits
from asr.backends.cpu import threads
from asr.backends.cpu.backend import CpuBackend
from asr.transcribe.batching import BatchTranscriber
from asr.transcribe.lookahead import Lookahead
from asr.transcribe.options import Options
from tests.families.test_new_family import Loudness
from tests.support import SAMPLE


class Eager(CpuBackend):
    """It always has a spare core."""

    started = 0

    def start_on_spare(self, work):
        self.started += 1
        (future := Future()).set_result(work())
        return future


class Counted(Loudness):
    def __init__(self, backend):
        self.backend, self.lengths_encoded = backend, []
        backend.batch_limits = lambda *_: BatchLimits(seconds=16.0, windows=56)

    def encode_samples(self, samples, lengths, full_window):
        self.lengths_encoded += lengths.tolist()
        return super().encode_samples(samples, lengths, full_window)


def transcribed(backend):
    model = Counted(backend)
    recordings = [Recording(SAMPLE, seconds=2 + 0.37 * index) for index in (*range(14), 3, 1)]
    return list(BatchTranscriber(model, Options()).transcribe(recordings)), sorted(model.lengths_encoded)


def test_results_and_work_are_the_same_with_spare_cores():
    torch.set_num_threads(1)
    expected = transcribed(CpuBackend())
    assert len({each.text for each in expected[0]}) > 2 and len(expected[1]) == 16
    assert transcribed(eager := Eager()) == expected and eager.started > 8
    torch.set_num_threads(2)
    assert transcribed(CpuBackend()) == expected


@pytest.mark.parametrize(("full_window", "held"), [(False, 30), (True, 2)])
def test_it_holds_only_so_much(full_window, held):
    windows = [Window(0.0, np.zeros(2 * SAMPLE_RATE, np.float32), np.zeros(0)) for _ in range(40)]
    lookahead = Lookahead(Counted(Eager()), full_window)
    lookahead.expect(windows, 60.0)
    lookahead.advance()
    assert list(lookahead.take(windows[::-1])) == list(range(40 - held, 40))
    lookahead.advance()
    assert not lookahead.take(windows)


def test_a_spare_worker_takes_its_thread_from_the_caller(monkeypatch):
    monkeypatch.setattr(threads.Governor, "free_cores", lambda _: 8)
    torch.set_num_threads(3)
    release, settled = threading.Event(), threading.Semaphore(0)
    with threads.Governor().pacing(lambda: None) as step:
        for left in (2, 1):
            threads.start_on_spare_worker(lambda: release.wait(30)).add_done_callback(lambda _: settled.release())
            step()
            assert torch.get_num_threads() == left
        assert threads.start_on_spare_worker(release.wait) is None
        release.set()
        assert settled.acquire(timeout=30) and settled.acquire(timeout=30)
        step()
        assert torch.get_num_threads() == 3
