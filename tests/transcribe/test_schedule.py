"""Scheduling changes no result. Encoding ahead on spare cores also does no work twice, and holds little."""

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
from asr.errors import OutOfMemory
from asr.families.model_set import ModelSet
from asr.judge.decoded import LanguageGuess
from asr.recognizer import Recognizer
from asr.transcribe.lookahead import Lookahead
from asr.transcribe.options import Options
from asr.transcribe.schedule import Schedule
from asr.yield_points import yield_point
from tests.families.test_new_family import Loudness, Words
from tests.support import SAMPLE, sample_audio, words_of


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
    return list(Schedule(ModelSet(model), Options()).transcribe(recordings)), sorted(model.lengths_encoded)


class Bilingual(Counted):
    """Long windows are clearly in one language, short ones lean to the other, and some are split for having both."""

    tokenizer, max_seconds, room = type("Both", (Words,), {"languages": {"en": 0, "de": 1}, "language": None})(), 10, 99

    def detect_language(self, encoded, find_changes):
        shares = [0.99 if it.seconds > 6 else 0.01 if it.seconds > 4.5 else 0.4 for it in encoded.windows]
        changes = [(3, 5) if 6 < each.seconds < 8 else None for each in encoded.windows]
        return [LanguageGuess(0, {"de": x, "en": 1 - x}, change) for x, change in zip(shares, changes, strict=True)]

    def search(self, encoded, prompts, options):
        if len(prompts) > self.room:
            raise OutOfMemory("too many")
        return super().search(encoded, prompts, options)


def with_pauses(*seconds):
    return np.concatenate([np.pad(sample_audio()[: round(each * SAMPLE_RATE)], (0, 64000)) for each in seconds]), 16000


@pytest.mark.parametrize(
    ("windows", "count", "readers", "room", "options"),
    [(2, 1, 0, 99, {}), (5, 2, 0, 99, {}), (56, 2, 2, 99, {}), (56, 1, 0, 2, {}), (56, 1, 0, 99, {"on_progress": abs})],
)
def test_no_batch_size_thread_count_or_watcher_changes_a_language(windows, count, readers, room, options):
    def heard(windows, count, readers, room, options):
        torch.set_num_threads(count)
        model = Bilingual(CpuBackend())
        model.backend.batch_limits = lambda *_: BatchLimits(480.0, windows)
        model.backend.reader_threads, model.room = readers, room
        audios = with_pauses(2, 8.3, 2, 6, 4.5, 2, 6, 8.3, 2), with_pauses(2), with_pauses(4.5, 2, 2, 6, 2)
        return Recognizer(ModelSet(model)).transcribe_many(audios, **options)

    expected = heard(1, 1, 0, 99, {})
    assert heard(windows, count, readers, room, options) == expected
    assert {each.language for each in expected[0].segments} == {"de", "en"}
    assert (expected[0].segments[0].language, expected[1].language) == ("de", "en")  # the same clip, alone and not


@pytest.mark.parametrize("eager_up_to", [0, 30])
def test_progress_adds_up_to_the_recording_though_its_opening_is_decoded_out_of_order(eager_up_to):
    steps, (audio, rate) = [], with_pauses(2, 2, 2, 8.3, 2, 8.3, 8.3)
    list(
        Schedule(ModelSet(Counted(CpuBackend())), Options(), steps.append, eager_up_to).transcribe(
            [Recording((audio, rate))]
        )
    )
    assert sum(steps) == pytest.approx(len(audio) / rate) and min(steps) >= 0 and max(steps) < 25


def test_nor_a_real_models_words_and_times(tiny, real_data, monkeypatch):
    spanish, pause = Recording(real_data / "fleurs/fleurs-es-001.ogg", seconds=6).read(), np.zeros(64000, np.float32)
    audio = np.concatenate([with_pauses(1.3, 3.5)[0], spanish, pause, sample_audio()[60000:]])

    def heard(windows, count, **options):
        torch.set_num_threads(count)
        monkeypatch.setattr(tiny._model.backend, "batch_limits", lambda *_: BatchLimits(480.0, windows))
        transcript = tiny.transcribe(audio, 16000, hotwords=["river"], beam_size=2, **options)
        words = [(word.word, word.start, word.end) for word in words_of(transcript)]
        return words, [each.language for each in transcript.segments]

    expected = heard(56, 1)
    assert heard(1, 1) == heard(2, 2, on_progress=abs) == expected and set(expected[1]) == {"en", "es"}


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
    model, lookahead = Counted(Eager()), Lookahead(full_window)
    lookahead.expect([(model, window) for window in windows], 60.0)
    lookahead.advance()
    assert list(lookahead.take(model, windows[::-1])) == list(range(40 - held, 40))
    lookahead.advance()
    assert not lookahead.take(model, windows)


def test_a_spare_worker_takes_its_thread_from_the_caller(monkeypatch):
    monkeypatch.setattr(threads.Governor, "free_cores", lambda _: 8)
    torch.set_num_threads(3)
    release, settled = threading.Event(), threading.Semaphore(0)
    with threads.Governor().pacing():
        for left in (2, 1):
            threads.start_on_spare_worker(lambda: release.wait(30)).add_done_callback(lambda _: settled.release())
            yield_point()
            assert torch.get_num_threads() == left
        assert threads.start_on_spare_worker(release.wait) is None
        release.set()
        assert settled.acquire(timeout=30) and settled.acquire(timeout=30)
        yield_point()
        assert torch.get_num_threads() == 3
