"""Compiles the C kernels for this processor, once. Where that fails, torch's own kernels serve."""

import ctypes
import hashlib
import logging
import os
import platform
import shlex
import subprocess
from contextlib import suppress
from functools import cache
from pathlib import Path

import torch

from asr.errors import AsrError, cause
from asr.files import cache_folder, replacing

_SOURCES = Path(__file__).with_name("c")
_FLAGS = "-O2 -march=native -fopenmp -fno-strict-aliasing -fno-math-errno -ffp-contract=fast -shared -fPIC"
_INSTRUCTION_CAPS = ("ATEN_CPU_CAPABILITY", "ONEDNN_MAX_CPU_ISA", "FBGEMM_ENABLE_INSTRUCTIONS")
_TIMEOUT_SECONDS = 120


@cache
def machine_key() -> str:
    """Changes with the processor, with torch and with the kernels' source, so a cache can outlive them."""
    processor = platform.machine()
    with suppress(OSError), open("/proc/cpuinfo") as lines:
        processor += next((line for line in lines if line.startswith(("flags", "Features"))), "")
    caps = [os.environ.get(name) for name in _INSTRUCTION_CAPS]
    sources = [path.read_bytes() for path in sorted(_SOURCES.iterdir())]
    return hashlib.sha256(repr((processor, caps, torch.__version__, sources, _FLAGS)).encode()).hexdigest()[:16]


@cache
def library() -> ctypes.CDLL | None:
    """None without AVX2, a C compiler with OpenMP, or a cache that can be written."""
    capability, path = torch.backends.cpu.get_cpu_capability(), cache_folder() / f"kernels-{machine_key()}.so"
    if capability not in ("AVX2", "AVX512"):
        return None
    try:
        if not path.exists():
            flags = [*_FLAGS.split(), *(["-mno-avx512f"] if capability == "AVX2" else [])]
            with replacing(path) as scratch:
                command = [*shlex.split(os.environ.get("CC") or "cc"), *flags, *map(str, _SOURCES.glob("*.c"))]
                subprocess.run([*command, "-o", scratch], check=True, capture_output=True, timeout=_TIMEOUT_SECONDS)
        return ctypes.CDLL(str(path))  # after torch, so that both use one pool of OpenMP's threads
    except (OSError, subprocess.SubprocessError, AsrError) as error:
        logging.getLogger(__name__).debug("no compiled kernels: %s", cause(error))
        return None


def call(name: str, *arguments: torch.Tensor | int | None) -> int:
    """Tensors go as pointers and numbers as `long`, which is also what every kernel returns."""
    if (compiled := library()) is None:
        raise RuntimeError("the C kernels are not compiled")
    function = getattr(compiled, name)
    function.restype = ctypes.c_long
    result = function(*(ctypes.c_long(x.data_ptr() if isinstance(x, torch.Tensor) else x or 0) for x in arguments))
    if result < 0:
        raise torch.OutOfMemoryError("out of memory")
    return result
