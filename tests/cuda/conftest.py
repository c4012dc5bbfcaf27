"""The tests here run on a GPU and skip without one. With ASR_TEST_DEVICE=cpu they run on the CPU instead."""

import os

import pytest
import torch

from tests.train.conftest import make_train_step, toy  # noqa: F401


@pytest.fixture(scope="session")
def device():
    named = os.environ.get("ASR_TEST_DEVICE")
    if not named and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device, or ASR_TEST_DEVICE=cpu")
    return named or "cuda"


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
