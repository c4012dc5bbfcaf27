"""From a device's name to its back end."""

import os

import torch

from asr.backends.base import Backend
from asr.backends.cpu.backend import CpuBackend
from asr.backends.cuda.backend import CudaBackend
from asr.errors import UsageError


def select_backend(name: str) -> Backend:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cpu":
        return CpuBackend()
    if name == "cuda":
        name = f"cuda:{os.environ.get('LOCAL_RANK', 0)}"  # torchrun gives each process its own card
    if int(name.removeprefix("cuda:")) >= torch.cuda.device_count():
        raise UsageError(f"device {name} is not there: torch finds {torch.cuda.device_count()} CUDA devices")
    return CudaBackend(torch.device(name))


def use_threads(count: int | None) -> None:
    if count is not None:
        if count < 1:
            raise UsageError(f"threads must be at least 1, not {count}")
        torch.set_num_threads(count)
