import io
import threading
import time
from concurrent.futures import CancelledError
from contextlib import closing

import pytest

from asr.serve.scheduler import Scheduler, Task
from asr.serve.upload import Upload
from asr.transcribe.options import Options
from tests.support import SAMPLE


@pytest.fixture
def scheduler():
    with closing(Scheduler()) as scheduler:
        yield scheduler


def submitted(scheduler, tiny, work=None, content=None, is_short=True):
    upload = Upload(io.BytesIO(SAMPLE.read_bytes() if content is None else content), "a.flac", 1)
    upload.is_short = is_short
    scheduler.submit(task := Task(tiny._models, Options(), upload, work))
    return task


def endless(started):
    def work(model, options, upload, on_progress):
        started.set()
        while True:
            time.sleep(0.01)
            on_progress(1)

    return work


def test_file_work_gives_way_to_a_live_step_but_is_not_starved(scheduler, tiny):
    task = submitted(scheduler, tiny, endless(started := threading.Event()))
    started.wait()

    def pieces_in_a_second():
        before = task.done_seconds
        time.sleep(1)
        return task.done_seconds - before

    assert 0 < scheduler.live(pieces_in_a_second).result() < pieces_in_a_second() / 3


def test_a_short_request_passes_a_long_one_and_abandoned_work_stops(scheduler, tiny):
    running = submitted(scheduler, tiny, endless(started := threading.Event()), is_short=False)
    started.wait()
    waiting = submitted(scheduler, tiny, is_short=False)
    assert "train" in submitted(scheduler, tiny).result.result(60).text
    for task in (waiting, running):
        task.abandon()
        with pytest.raises(CancelledError):
            task.result.result(60)
    assert waiting.upload.file.closed


def test_a_bad_recording_does_not_spoil_its_batch(scheduler, tiny):
    bad, good = submitted(scheduler, tiny, content=b""), submitted(scheduler, tiny)
    assert "a.flac: is empty" in str(bad.result.exception(60)) and "train" in good.result.result(60).text
