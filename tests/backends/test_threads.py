import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from asr.backends.cpu import threads
from asr.backends.select import use_threads
from asr.yield_points import at_yield_points, yield_point


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "200000 100000\n"}, 2),
        ({"cpu.max": "20000 100000\n"}, 1),
        ({"cpu.max": "max 100000\n"}, None),
        ({"cpu/cpu.cfs_quota_us": "300000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, None),
        ({}, None),
    ],
)
def test_a_containers_quota_is_read(tmp_path, files, cores):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert threads.cpu_quota(tmp_path) == cores


def test_the_quota_lowers_the_default_and_not_a_given_count(monkeypatch):
    monkeypatch.setattr("asr.backends.select.cpu_quota", lambda: 2)
    for given, expected in ((4, 4), (None, 2)):
        use_threads(given)
        assert torch.get_num_threads() == expected


def test_shared_work_leaves_busy_cores_alone_and_takes_them_back(monkeypatch):
    clock, others = [0.0], [0.0]
    monkeypatch.setattr(threads, "time", type("Clock", (), {"monotonic": lambda: clock[0]}))
    monkeypatch.setattr(threads.os, "sched_getaffinity", lambda _: {0, 1, 2, 3}, raising=False)
    monkeypatch.setattr(threads.Governor, "_others_seconds", lambda _: others[0])
    torch.set_num_threads(4)
    with threads.Governor().pacing():
        for taken, expected in ((0.1, 4), (0.6, 3), (4, 1), (0, 4), (2, 2)):
            clock[0], others[0] = clock[0] + 1, others[0] + taken
            yield_point()
            assert torch.get_num_threads() == expected
    assert torch.get_num_threads() == 4


def test_workers_keep_the_order_use_one_thread_each_and_end_before_a_cancellation_does():
    torch.set_num_threads(2)
    both, done, steps = threading.Barrier(2, timeout=30), [], [1, 2]
    found = threads.map_on_workers(lambda item: (both.wait(), item, torch.get_num_threads())[1:], range(4))
    assert found == [(item, 1) for item in range(4)] and torch.get_num_threads() == 2
    with pytest.raises(IndexError), at_yield_points(steps.pop):
        threads.map_on_workers(lambda item: (time.sleep(0.05), done.append(item)), range(9))
    assert sorted(done) == [0, 1]


def test_work_goes_on_after_the_pool_has_closed(monkeypatch):
    (closed := ThreadPoolExecutor(1)).shutdown()
    monkeypatch.setattr(threads, "_pool", lambda _: closed)
    torch.set_num_threads(2)
    assert threads.map_on_workers(abs, [-1, -2]) == [1, 2]
    assert threads.start_on_spare_worker(lambda: 3).result() == 3 and not threads._running_ahead
