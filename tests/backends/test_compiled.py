"""The C kernels against torch, in each instruction set that this processor has; their cache; and the threads."""

import ctypes
import os
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from asr.backends.cpu import autotune, compiler, threads, weight_cache
from asr.backends.cpu.compiled_attention import (
    AncestorAttention,
    Int16Attention,
    Int16RelativeAttention,
    StreamedAttention,
)
from asr.backends.cpu.subsampling import PiecewiseConvolutions
from asr.backends.cpu.tiled import ACTIVATIONS, TiledLinear
from asr.backends.select import use_threads
from asr.model.conformer import RelativeAttentionKernel
from asr.model.memory import as_bias, length_mask
from asr.model.subsampling import SeparableConvolutions


@pytest.fixture(scope="module", params=["native", "AVX2", "AVX-512 without VNNI"])
def built(request, tmp_path_factory):
    if (native := compiler.library()) is None:
        pytest.skip("needs AVX2 and a C compiler with OpenMP")
    if request.param == "native":
        return native
    if torch.backends.cpu.get_cpu_capability() != "AVX512":
        pytest.skip("the native build is the AVX2 one")
    path, cap = tmp_path_factory.mktemp("c") / "capped.so", "avx512f" if request.param == "AVX2" else "avx512vnni"
    flags = [*compiler._FLAGS.split(), f"-mno-{cap}", "-mno-avxvnni"]
    subprocess.run(["cc", *flags, *compiler._SOURCES.glob("*.c"), "-o", path], check=True)
    return ctypes.CDLL(str(path))


@pytest.fixture
def kernels(built, monkeypatch):
    monkeypatch.setattr(compiler, "library", lambda: built)


def error(found, expected):
    return float((found - expected).norm() / expected.norm())


def test_the_product_is_close_for_ragged_sizes_and_threads_change_nothing(kernels):
    for rows, inputs, outputs in ((1, 1, 40), (7, 130, 33), (13, 640, 65), (301, 256, 17)):
        weight, bias, x = torch.randn(outputs, inputs), torch.randn(outputs), torch.randn(rows, inputs)
        layer, expected = TiledLinear(weight, bias), x @ weight.T + bias
        torch.set_num_threads(1)
        alone = layer(x)
        assert error(alone, expected) < 0.025
        torch.set_num_threads(3)
        assert torch.equal(layer(x), alone)
        for activation, layer.activation in ACTIVATIONS.items():
            assert_close(layer(x), activation(alone), atol=1e-3, rtol=1e-3)


def test_sums_do_not_overflow_when_a_row_meets_itself(kernels):
    """That is where Cauchy-Schwarz is tight."""
    rows = torch.cat(
        [torch.randn(40, 256), torch.ones(256, 256).tril(), torch.eye(256)[:4], torch.randn(9, 256).sign()]
    )
    for sign in (1, -1):
        assert_close(TiledLinear(rows, None)(sign * rows).diagonal(), sign * rows.square().sum(1), atol=0, rtol=0.05)


def test_attention_is_close_to_torchs(kernels):
    for frames, channels in ((1, 64), (37, 128), (130, 64)):
        queries, by_position, keys, values = torch.randn(4, 1, frames, 3, channels).transpose(2, 3)
        relative, bias = torch.randn(3, 2 * frames - 1, channels), torch.randn(1, 1, 1, frames)
        expected = nn.functional.scaled_dot_product_attention(queries, keys, values, bias)
        assert error(Int16Attention()(queries, keys, values, bias), expected) < 0.005
        given = queries, by_position, keys, values, relative, None
        torch.set_num_threads(1)
        alone = Int16RelativeAttention()(*given)
        assert error(alone, RelativeAttentionKernel()(*given)) < 0.005
        torch.set_num_threads(4)  # more than there are heads
        assert torch.equal(Int16RelativeAttention()(*given), alone)


def test_attention_survives_a_huge_score(kernels):
    ones = torch.ones(1, 1, 3, 64)
    assert_close(Int16Attention()(120 * ones, 120 * ones, ones, None), ones, atol=0.01, rtol=0)


def test_self_attention_reads_only_a_beams_ancestors(kernels):
    queries, caches = torch.randn(3, 2, 5, 128), torch.randn(2, 3, 2, 50, 128).half()
    is_seen = torch.rand(3, 1, 5, 37) < 0.3
    is_seen[..., 0], is_seen[..., 1] = True, False
    keys, values = caches[..., :37, :]  # with spare room, as in a cache
    expected = nn.functional.scaled_dot_product_attention(queries, keys.float(), values.float(), as_bias(is_seen))
    caches[..., 1, :] = torch.nan
    for given in ((keys, values), (keys.contiguous(), values.mT.contiguous().mT)):
        assert error(AncestorAttention()(queries, *given, as_bias(is_seen)), expected) < 0.001


def test_cross_attention_is_close_to_the_definition(kernels):
    queries, (keys, values), owners = torch.randn(4, 2, 64), torch.randn(2, 3, 2, 45, 64), torch.tensor([0, 0, 2, 2])
    bias, kernel = as_bias(length_mask(torch.tensor([45, 9, 18]), 45))[:, None, None], StreamedAttention()
    context, weights = kernel.ragged(queries, owners, *kernel.for_cache(keys, values, is_final=True), bias)
    expected = (queries[:, :, None] @ keys[owners].mT / 8 + bias[owners]).softmax(-1)
    assert error(weights, expected[:, :, 0]) < 0.005 and error(context, (expected @ values[owners])[:, :, 0]) < 0.005


def test_without_a_compiler_torchs_kernels_serve(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("CC", str(tmp_path / "no-compiler"))
    monkeypatch.setattr(compiler, "library", compiler.library.__wrapped__)
    assert compiler.library() is None
    assert autotune._time_candidates(["int8-tiled", "int8-packed"]).linear == "int8-packed"


def test_packed_weights_are_kept_and_packed_again_if_the_source_or_the_copy_changes(tmp_path, monkeypatch):
    if compiler.library() is None:
        pytest.skip("needs AVX2 and a C compiler with OpenMP")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(weight_cache, "_MIN_BYTES", 0)
    (source := tmp_path / "weights").write_text("a")

    def loaded(value):
        model = nn.Sequential(nn.Linear(8, 4, bias=False))
        nn.init.constant_(model[0].weight, value)
        weight_cache.install_packed(model, [source])
        return round(float(model(torch.ones(8))[0]) / 8)

    assert [loaded(1), loaded(2)] == [1, 1]  # the second never reads its own weights
    next(tmp_path.rglob("weights-*.bin")).write_bytes(b"cut short")
    assert loaded(3) == 3
    for value in range(4, 10):
        source.write_text("a" * value)
        assert loaded(value) == value
    assert len(list(tmp_path.rglob("weights-*.bin"))) == 4

    before, (abandoned, current) = source.stat(), (tmp_path / f"lockstep/.{name}.bin.partial" for name in "ab")
    abandoned.touch(), current.touch(), os.utime(abandoned, (0, 0)), time.sleep(0.02)
    source.write_text("b" * before.st_size)
    os.utime(source, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert loaded(10) == 10 and current.exists() and not abandoned.exists()


@pytest.mark.parametrize("frames", [5, 128, 129, 300])
@torch.no_grad()
def test_subsampling_in_pieces_equals_the_whole(frames):
    whole, features = SeparableConvolutions(4), torch.randn(1, 16, frames)
    assert_close(PiecewiseConvolutions(whole)(features, None), whole(features, None))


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
    with threads.Governor().pacing(lambda: None) as step:
        for taken, expected in ((0.1, 4), (0.6, 3), (4, 1), (0, 4), (2, 2)):
            clock[0], others[0] = clock[0] + 1, others[0] + taken
            step()
            assert torch.get_num_threads() == expected
    assert torch.get_num_threads() == 4


def test_workers_keep_the_order_use_one_thread_each_and_end_before_a_cancellation_does():
    torch.set_num_threads(2)
    both, done, steps = threading.Barrier(2, timeout=30), [], iter(range(2))
    found = threads.map_on_workers(
        lambda item: (both.wait(), item, torch.get_num_threads())[1:], range(4), lambda: None
    )
    assert found == [(item, 1) for item in range(4)] and torch.get_num_threads() == 2
    with pytest.raises(StopIteration):
        threads.map_on_workers(lambda item: (time.sleep(0.05), done.append(item)), range(9), steps.__next__)
    assert sorted(done) == [0, 1]


def test_work_goes_on_after_the_pool_has_closed(monkeypatch):
    (closed := ThreadPoolExecutor(1)).shutdown()
    monkeypatch.setattr(threads, "_pool", lambda _: closed)
    torch.set_num_threads(2)
    assert threads.map_on_workers(abs, [-1, -2], lambda: None) == [1, 2]
    assert threads.start_on_spare_worker(lambda: 3).result() == 3 and not threads._running_ahead
