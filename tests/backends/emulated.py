"""The kernels built for ARM, and called under QEMU just as `compiler.call` calls the native ones."""

import struct
import subprocess
from contextlib import contextmanager
from pathlib import Path

import torch

from asr.backends.cpu import compiler

QEMU = "qemu-aarch64-static"
COMPILERS = {"gcc": ["aarch64-linux-gnu-gcc"], "clang": ["clang", "--target=aarch64-linux-gnu"]}
_ARGUMENTS = 13  # as in emulated.c


@contextmanager
def emulated_call(name, folder):
    """On a Neoverse N1, as in Graviton 2, which has the dot product and nothing newer."""
    command = [*COMPILERS[name], *compiler.ARM_FLAGS, "-static", "-pthread", str(Path(__file__).with_suffix(".c"))]
    compiler.build(command, program := folder / "kernels")
    with subprocess.Popen([QEMU, "-cpu", "neoverse-n1", program], stdin=-1, stdout=-1) as process:

        def call(kernel, *arguments):
            storages = [each.untyped_storage() for each in arguments if isinstance(each, torch.Tensor)]
            buffers = {each.data_ptr(): torch.empty(0, dtype=torch.uint8).set_(each).numpy() for each in storages}
            process.stdin.write(struct.pack("16sq", kernel.encode(), len(buffers)))
            for buffer in buffers.values():
                process.stdin.write(struct.pack("q", len(buffer)) + buffer.tobytes())
            for each in (*arguments, *[0] * (_ARGUMENTS - len(arguments))):
                if isinstance(each, torch.Tensor):
                    start = each.untyped_storage().data_ptr()
                    process.stdin.write(struct.pack("qq", list(buffers).index(start), each.data_ptr() - start))
                else:
                    process.stdin.write(struct.pack("qq", -1, each or 0))
            process.stdin.flush()
            (result,) = struct.unpack("q", process.stdout.read(8))
            for buffer in buffers.values():
                assert process.stdout.readinto(buffer) == len(buffer)
            return result

        yield call
