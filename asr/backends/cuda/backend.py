"""Half precision, batches that fill the card, and a decoder step that is replayed as a graph."""

from collections.abc import Callable, Sequence
from functools import partial

import torch

from asr.backends.base import Backend, BatchLimits
from asr.backends.cuda.caches import StaticDecoder
from asr.backends.cuda.graphs import Graphs
from asr.backends.cuda.static import StaticSearch
from asr.backends.kernels import Kernels, gpu_kernels
from asr.model.decoder import Decoder, Head
from asr.model.state import DecoderState
from asr.search.incremental import has_plain_caches
from asr.search.state import Search

# Reasoned, and not yet tuned on a GPU.
_MEMORY_SHARE = 0.6  # of the free memory, for a batch; the rest is for the encoder and for fragmentation
_MAX_WINDOWS = 256  # a few times the search's rows, so that finished ones can be replaced
_ENCODER_BATCH = 16  # windows; their 24,000 frames fill any card, and more would only take memory
_READER_THREADS = 4  # one reads and runs the VAD at about 1,400 times real time


class CudaBackend(Backend):
    pads_to_buckets = True

    def __init__(self, device: torch.device) -> None:
        super().__init__(device)
        self._graphs = Graphs(device)
        self.encoder_batch, self.reader_threads = _ENCODER_BATCH, _READER_THREADS
        # cuDNN's attention builds a plan for each new shape, and has had a NaN bug. This holds for the whole process.
        torch.backends.cuda.enable_cudnn_sdp(False)

    def kernels(self, precision: str) -> Kernels:
        if precision == "fp32":  # or cuDNN rounds convolutions to 10 bits. This holds for the whole process.
            torch.backends.cudnn.allow_tf32 = False
        return gpu_kernels(precision)

    def wide_precision(self) -> str:
        return self.training_precision()

    def prepare_training(self, module: torch.nn.Module) -> None:
        torch.backends.cudnn.allow_tf32 = False  # under autocast no convolution is in fp32, so it costs nothing there
        super().prepare_training(module)

    def batch_limits(self, window_seconds: float, window_bytes: int) -> BatchLimits:
        cached = torch.cuda.memory_reserved(self.device) - torch.cuda.memory_allocated(self.device)
        free = torch.cuda.mem_get_info(self.device)[0] + cached
        windows = max(1, min(_MAX_WINDOWS, int(_MEMORY_SHARE * free / window_bytes)))
        return BatchLimits(windows * window_seconds, windows)

    def searcher(self, decoder: Decoder, state: DecoderState, heads: Sequence[Head]) -> Callable[..., Search]:
        if not has_plain_caches(decoder):
            return super().searcher(decoder, state, heads)
        return partial(StaticSearch, StaticDecoder(decoder, state, heads), replayer=self._graphs.replayer)

    def training_precision(self) -> str:
        """bf16 on the cards that compute in it, from Ampere on; fp16 on older ones."""
        return "bf16" if torch.cuda.get_device_capability(self.device)[0] >= 8 else "fp16"
