"""Half precision, with the ordinary search. It has never been run."""

from asr.backends.base import Backend, BatchLimits
from asr.backends.kernels import Kernels, gpu_kernels


class MpsBackend(Backend):
    encoder_batch, reader_threads = 4, 2

    def kernels(self, precision: str) -> Kernels:
        return gpu_kernels(precision)

    def batch_limits(self, window_seconds: float, window_bytes: int) -> BatchLimits:
        return BatchLimits(seconds=480.0, windows=56)  # as on a CPU, whose memory it shares

    def training_precision(self) -> str:
        return "fp32"
