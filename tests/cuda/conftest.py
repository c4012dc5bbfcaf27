"""The tests here run on a GPU, or without one on the stand-in device. With ASR_TEST_DEVICE=cpu they run on the CPU."""

import os
from contextlib import nullcontext

import pytest
import torch

from tests.stand_in import joining_stand_in, stand_in_cuda
from tests.train.conftest import make_train_step, toy  # noqa: F401

_NAMED = os.environ.get("ASR_TEST_DEVICE")
_IS_REAL = bool(_NAMED) or torch.cuda.is_available()


@pytest.fixture
def device():
    with nullcontext() if _IS_REAL else stand_in_cuda():
        yield _NAMED or "cuda"


@pytest.fixture
def in_thread():
    """Makes the context in which a further thread can use the device."""
    return nullcontext if _IS_REAL else joining_stand_in


@pytest.fixture
def cuda(device):
    if device != "cuda":
        pytest.skip("has no meaning on a CPU")
    return device


@pytest.fixture(params=["fp16", "bf16"])
def half_precision(request, device):
    if device == "cpu" and request.param == "fp16":
        pytest.skip("fp16 is for GPUs")
    return request.param


@pytest.fixture
def exact_fp32(monkeypatch):
    """By default cuDNN convolves fp32 as TF32, which has the mantissa of fp16."""
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
