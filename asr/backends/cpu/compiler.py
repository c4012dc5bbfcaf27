"""Compiles the C kernels for this processor, once. Where that fails, torch's own kernels serve."""

import ctypes
import hashlib
import logging
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import torch

from asr.errors import AsrError, cause
from asr.files import cache_folder, replacing

SOURCES = Path(__file__).with_name("c")
FLAGS = ("-O2", "-fno-strict-aliasing", "-fno-math-errno", "-ffp-contract=fast", "-fPIC")
ARM_FLAGS = ("-march=armv8.2-a+dotprod",)  # not every compiler knows what "native" is there
_INSTRUCTION_CAPS = ("ATEN_CPU_CAPABILITY", "ONEDNN_MAX_CPU_ISA", "FBGEMM_ENABLE_INSTRUCTIONS")
_TIMEOUT_SECONDS = 300


@cache
def machine_key() -> str:
    """Changes with the processor, with torch and with the kernels' source, so a cache can outlive them."""
    processor = sorted(name for name, value in torch.cpu.get_capabilities().items() if value is True)
    caps = [os.environ.get(name) for name in _INSTRUCTION_CAPS]
    sources = [path.read_bytes() for path in sorted(SOURCES.iterdir())]
    return _digest(repr((sys.platform, processor, caps, torch.__version__, sources, FLAGS)).encode())


def instruction_flags() -> Sequence[str] | None:
    """None for a processor that has neither AVX2 nor ARM's dot product."""
    if torch.cpu.get_capabilities().get("dot"):
        return () if sys.platform == "darwin" else ARM_FLAGS  # there every compiler assumes it
    flags = {"AVX2": ("-march=native", "-mno-avx512f"), "AVX512": ("-march=native",)}
    return flags.get(torch.backends.cpu.get_cpu_capability())


def find_compiler() -> list[str] | None:
    if os.name != "posix":  # on Windows, GCC does not align its stack for these vectors, and others take other flags
        return None
    if named := os.environ.get("CC"):
        return shlex.split(named)
    # Without Apple's developer tools, `cc` only opens a window that offers them.
    if sys.platform == "darwin" and subprocess.run(["xcode-select", "-p"], capture_output=True).returncode:
        return None
    return next(([name] for name in ("cc", "gcc", "clang") if shutil.which(name)), None)


def build(command: Sequence[str], out: Path) -> None:
    """`command` is a compiler with the flags for its instructions, and for the kind of file."""
    arguments = [*command, *FLAGS, *map(str, sorted(SOURCES.glob("*.c"))), "-o", str(out), "-lm"]
    result = subprocess.run(arguments, capture_output=True, text=True, errors="replace", timeout=_TIMEOUT_SECONDS)
    if result.returncode:
        raise AsrError(next((line for line in result.stderr.splitlines() if "error" in line), f"{command[0]} failed"))


def load(path: Path) -> ctypes.CDLL:
    kernels = ctypes.CDLL(str(path))
    kernels.lend_threads(ctypes.CDLL(torch._C.__file__).torch_parallel_for)  # found in a library that it links
    return kernels


@cache
def library() -> ctypes.CDLL | None:
    """None without the instructions, a C compiler, or a cache that can be written."""
    try:
        path = _cached() or _compiled()
        return load(path) if path else None
    except (OSError, AttributeError, subprocess.SubprocessError, AsrError) as error:
        logging.getLogger("asr").info("the C kernels cannot be built, so torch's slower ones serve: %s", cause(error))
        return None


def call(name: str, *arguments: torch.Tensor | int | None) -> int:
    """Tensors go as pointers and numbers as `Size`, which is also what every kernel returns."""
    if (compiled := library()) is None:
        raise RuntimeError("the C kernels are not compiled")
    function = getattr(compiled, name)
    function.restype = ctypes.c_ssize_t
    result = function(*(ctypes.c_ssize_t(x.data_ptr() if isinstance(x, torch.Tensor) else x or 0) for x in arguments))
    if result < 0:
        raise torch.OutOfMemoryError("out of memory")
    return result


def _cached() -> Path | None:
    """Loading a damaged library would crash the process, so each is named by its content."""
    for path in cache_folder().glob(f"kernels-{machine_key()}-*.so"):
        if path == _path_for(path.read_bytes()):
            return path
        path.unlink(missing_ok=True)
    return None


def _compiled() -> Path | None:
    if (flags := instruction_flags()) is None or (command := find_compiler()) is None:
        return None
    cache_folder().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache_folder()) as folder:  # there, so that a read-only home fails at once
        build([*command, *flags, "-shared"], built := Path(folder, "kernels.so"))
        content = built.read_bytes()
    with replacing(path := _path_for(content)) as scratch:
        scratch.write_bytes(content)
    return path


def _path_for(content: bytes) -> Path:
    return cache_folder() / f"kernels-{machine_key()}-{_digest(content)}.so"


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
