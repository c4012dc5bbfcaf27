"""From a device's name to its back end."""

import logging
import os
import re
from collections.abc import Sequence

import torch

from asr.backends.base import Backend
from asr.backends.cpu.backend import CpuBackend
from asr.backends.cpu.threads import cpu_quota
from asr.backends.cuda.backend import CudaBackend
from asr.backends.mps.backend import MpsBackend
from asr.errors import UsageError

logger = logging.getLogger(__name__)


def select_backend(name: str) -> Backend:
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return CpuBackend()
    if name == "mps":
        if not torch.backends.mps.is_available():
            raise UsageError("device mps is not there: torch finds no Apple GPU")
        logger.warning("Lockstep has never been run on mps; if it fails, use --device cpu")
        return MpsBackend(torch.device("mps"))
    index = int(name.partition(":")[2] or os.environ.get("LOCAL_RANK", "0"))  # torchrun gives each process a card
    if index >= torch.cuda.device_count():
        raise UsageError(f"device cuda:{index} is not there: torch finds {torch.cuda.device_count()} CUDA devices")
    major, minor = torch.cuda.get_device_capability(index)
    if has_kernels(torch.cuda.get_arch_list(), major, minor):
        return CudaBackend(torch.device("cuda", index))
    reason = f"torch {torch.__version__} has no kernels for cuda:{index}, of compute capability {major}.{minor}"
    if name != "auto":
        raise UsageError(f"{reason}; install a build of torch that has, or use --device cpu")
    logger.warning("%s, so the CPU is used", reason)
    return CpuBackend()


def has_kernels(architectures: Sequence[str], major: int, minor: int) -> bool:
    """Machine code runs on later cards of its generation, and PTX on any later card. ROCm's names say nothing."""
    built = [match.groups() for name in architectures if (match := re.match(r"(sm|compute)_(\d+)(\d)", name))]
    return not built or any(
        (int(first), int(second)) <= (major, minor) and (kind == "compute" or int(first) == major)
        for kind, first, second in built
    )


def use_threads(count: int | None) -> None:
    """By default torch's count, or a container's quota if that is lower."""
    if count is not None:
        if count < 1:
            raise UsageError(f"threads must be at least 1, not {count}")
        torch.set_num_threads(count)
    elif (quota := cpu_quota()) and quota < torch.get_num_threads():
        torch.set_num_threads(quota)
