"""What the CPU back end keeps on disk, and what it does without a compiler."""

import os
import shutil
import subprocess
import sys
import time

import pytest
import torch
from torch import nn

from asr.backends.cpu import autotune, compiler, weight_cache
from asr.backends.cpu.autotune import LINEARS, KernelChoice
from asr.backends.cpu.backend import CpuBackend
from asr.backends.cpu.int8 import FbgemmInt8Linear
from asr.files import cache_folder


@pytest.fixture
def cache(compiled, tmp_path, monkeypatch):
    """A copy of the cache with just the kernels, which are looked for anew at each call of `library`."""
    library = next(cache_folder().glob(f"kernels-{compiler.machine_key()}-*.so"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    cache_folder().mkdir()
    shutil.copy(library, cache_folder())
    monkeypatch.setattr(compiler, "library", compiler.library.__wrapped__)
    return cache_folder()


def zero_the_middle(path):
    """As a new file, since the old one may be mapped."""
    content = bytearray(path.read_bytes())
    content[len(content) // 4 : len(content) // 2] = bytes(len(content) // 2 - len(content) // 4)
    path.unlink()
    path.write_bytes(content)


def test_without_a_compiler_torchs_kernels_serve(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(compiler, "find_compiler", lambda: None)
    monkeypatch.setattr(compiler, "library", compiler.library.__wrapped__)
    choice = autotune._time_candidates(["int8-tiled", "fp32"])
    assert choice.linear == "fp32" and choice.encoder_product != "int16" and not choice.is_relative_int16


def test_a_compiler_that_fails_is_named(cache, monkeypatch):
    lines = []
    next(cache.iterdir()).unlink()
    monkeypatch.setenv("CC", "cc --no-such-flag")
    monkeypatch.setattr(compiler.logging.getLogger("asr"), "info", lambda text, *given: lines.append(text % given))
    assert compiler.library() is None and "--no-such-flag" in lines[0] and not any(cache.iterdir())


def test_damaged_kernels_are_built_again(cache, monkeypatch):
    (path,) = cache.iterdir()
    whole, builds = path.read_bytes(), []
    monkeypatch.setattr(compiler, "build", lambda _, out: builds.append(out.write_bytes(whole)))
    zero_the_middle(path)
    assert compiler.library().packed_bytes(0, 0) == 0 and compiler.library()
    assert len(builds) == 1 and [each.read_bytes() for each in cache.iterdir()] == [whole]


@pytest.mark.parametrize("name", [name for name in LINEARS if name not in ("fp32", "fp16")])
def test_packed_weights_are_kept_and_packed_again_if_the_source_or_the_copy_changes(
    compiled, tmp_path, monkeypatch, name
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(weight_cache, "_MIN_BYTES", 0)
    (source := tmp_path / "weights").write_text("a")

    def loaded(value):
        model = nn.Sequential(nn.Linear(250, 101, bias=False), nn.Linear(101, 3, bias=False))
        nn.init.constant_(model[0].weight, value), nn.init.constant_(model[1].weight, 1)
        CpuBackend().prepare_inference(model, KernelChoice(name, *["fp32-plain"] * 3).kernels(), [source])
        return round(float(model(torch.ones(250))[0]) / 250 / 101)

    assert [loaded(1), loaded(2)] == [1, 1]  # the second never reads its own weights
    (path,) = tmp_path.rglob("weights-*.bin")
    path.write_bytes(b"cut short")
    assert loaded(3) == 3
    zero_the_middle(path)
    assert [loaded(4), loaded(5)] == [4, 4]
    for value in range(5, 10):
        source.write_text("a" * value)
        assert loaded(value) == value
    assert len(list(tmp_path.rglob("weights-*.bin"))) == 4

    before = source.stat()
    time.sleep(0.02)
    source.write_text("b" * before.st_size)
    os.utime(source, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert loaded(10) == 10


@pytest.mark.skipif("fbgemm" not in torch.backends.quantized.supported_engines, reason="FBGEMM is for x86")
def test_fbgemm_gives_the_same_result_before_and_after_it_reorders_its_weights():
    layer, x = FbgemmInt8Linear(torch.randn(1100, 1024), torch.randn(1100)), torch.randn(150, 1024)
    first = layer(x)
    assert layer._reordered is None
    assert all(torch.equal(layer(x), first) for _ in range(3))
    assert layer._reordered is not None and not len(layer.packed)


@pytest.mark.slow
@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="the caches are oneDNN's")
def test_loading_a_model_limits_torchs_kernel_caches_though_torch_has_already_run(tmp_path):
    script = """
import torch, asr
torch.ones(64, 64) @ torch.ones(64, 64)
asr.load("tiny", device="cpu")
convolution = torch.nn.Conv1d(16, 16, 5)
for length in [*range(100, 200), 100]:
    print("next", flush=True)
    convolution(torch.ones(2, 16, length))
"""
    environment = {name: value for name, value in os.environ.items() if not name.endswith("CACHE_CAPACITY")}
    environment |= {"ONEDNN_VERBOSE": "profile_create", "XDG_CACHE_HOME": str(tmp_path)}  # as at the first start
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True, check=True)
    assert "cache_miss,cpu,convolution" in done.stdout.rpartition("next")[2]  # the first length was forgotten
