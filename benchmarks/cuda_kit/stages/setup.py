"""Describes the machine, and lays out the speech."""

import os
import platform
from importlib.metadata import distributions

import torch

from asr.errors import AsrError
from benchmarks.cuda_kit import speech
from benchmarks.cuda_kit.job import Job
from benchmarks.measure import describe_machine

_PACKAGES = {"torch", "triton", "transformers", "numpy"}


def run(job: Job) -> None:
    versions = {each.name: each.version for each in distributions() if each.name in _PACKAGES}
    job.record(host=describe_machine("torch"), python=platform.python_version(), packages=versions)
    job.record(threads=torch.get_num_threads(), from_kit=sorted(_unpacked(job)))
    if job.device == "cuda":
        if not torch.cuda.is_available():
            raise AsrError("torch finds no CUDA device; --device cpu runs the kit at toy size")
        card = torch.cuda.get_device_properties(0)
        job.record(gpu=card.name, capability=[card.major, card.minor], memory_gib=round(card.total_memory / 2**30, 1))
        job.record(cuda=torch.version.cuda, cudnn=torch.backends.cudnn.version(), summary=card.name)
    speech.unpack(job.kit, job.scratch / "librispeech")


def _unpacked(job: Job) -> list[str]:
    return [f"{each.name} {each.version}" for each in distributions(path=[os.fspath(job.scratch / "site")])]
