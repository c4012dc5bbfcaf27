"""Half precision and large batches."""

from functools import partial

import torch

from asr.backends.base import Backend, BatchLimits
from asr.backends.kernels import DTYPES, CastAttention, CastLinear, Kernels
from asr.errors import UsageError


class CudaBackend(Backend):
    batch_limits = BatchLimits(seconds=1920.0, windows=128)
    batches_encoder = True

    def kernels(self, precision: str) -> Kernels:
        if precision == "int8":
            raise UsageError("int8 is for CPUs; on CUDA use auto, fp16, bf16 or fp32")
        dtype = DTYPES[self.training_precision() if precision == "auto" else precision]
        attention = partial(CastAttention, dtype)
        return Kernels(partial(CastLinear, dtype=dtype), attention, attention, attention, dtype == torch.float32)

    def training_precision(self) -> str:
        """bf16 on the cards that compute in it, from Ampere on; fp16 on older ones."""
        return "bf16" if torch.cuda.get_device_capability(self.device)[0] >= 8 else "fp16"
