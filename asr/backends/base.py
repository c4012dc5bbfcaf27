"""What the rest of the program asks of a device."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

import torch
from torch import nn

from asr.backends.kernel_caches import limit_kernel_caches
from asr.backends.kernels import Kernels, install
from asr.errors import OutOfMemory
from asr.model.decoder import Decoder, Head
from asr.model.memory import Memory
from asr.model.state import DecoderState
from asr.search.incremental import IncrementalDecoder
from asr.search.state import Search, SearchState
from asr.yield_points import yield_point

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True)
class BatchLimits:
    seconds: float  # of audio: cross-attention caches take most of the memory, and grow with it
    windows: int  # each has its own beams, however short it is


class Backend(ABC):
    encoder_batch: int  # windows that the encoder takes at once
    reader_threads: int  # that read recordings and run the VAD ahead of the model; 0 to take turns with it
    pads_to_buckets = False  # whether each new shape costs a plan, so that padding to a few shapes pays

    def __init__(self, device: torch.device) -> None:
        self.device = device

    @abstractmethod
    def kernels(self, precision: str) -> Kernels:
        """For inference. Raises `UsageError` for a precision that this device lacks."""

    @abstractmethod
    def batch_limits(self, window_seconds: float, window_bytes: int) -> BatchLimits:
        """For a model whose longest window takes at most so much memory to decode."""

    @abstractmethod
    def training_precision(self) -> str:
        """What "auto" means in training."""

    def wide_precision(self) -> str:
        """What "auto" means in inference, for a model whose activations may be too large for fp16."""
        return "auto"

    def prepare_inference(self, module: nn.Module, kernels: Kernels, sources: Sequence[Path] = ()) -> None:
        """`sources` are the files that hold just the module's weights, if what is made of those may be kept."""
        limit_kernel_caches()
        install(module, kernels)
        module.to(self.device)

    def prepare_convolutional(self, module: nn.Module) -> None:
        """For inference with a small network that is much convolution. Its inputs must follow its weights' type."""
        module.to(self.device)

    def prepare_training(self, module: nn.Module) -> None:
        module.to(self.device)

    def map(self, work: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """For large and independent pieces of inference, each after a yield point."""
        results = []
        for item in items:
            with self.pacing():
                yield_point()
                results.append(work(item))
        return results

    def start_on_spare(self, work: Callable[[], R]) -> Future[R] | None:
        """Inference on cores that this thread can do without, if any are idle. Only if `encoder_batch` is 1."""
        return None

    def pacing(self) -> AbstractContextManager[None]:
        """Around work of many small operators, whose threads it may then adjust at each yield point."""
        return nullcontext()

    def start_decoder(self, decoder: Decoder, memory: Memory) -> DecoderState:
        return decoder.start(memory)

    def searcher(self, decoder: Decoder, state: DecoderState, heads: Sequence[Head]) -> Callable[..., Search]:
        """Makes this device's kind of `Search`, from its further arguments."""
        return partial(SearchState, IncrementalDecoder(decoder, state, heads))


def is_out_of_memory(error: RuntimeError) -> bool:
    """Only CUDA's caching allocator has an exception of its own. cuFFT and cuDNN hide the cause of their failure."""
    signs = (
        "can't allocate memory",
        "out of memory",
        "_ALLOC_FAILED",
        "CUFFT_INTERNAL_ERROR",
        "unable to find an engine",
    )
    return isinstance(error, torch.OutOfMemoryError) or any(sign in str(error) for sign in signs)


def release_memory() -> None:
    """Before another try. cuFFT and cuDNN allocate for themselves, and cannot use what torch keeps cached."""
    torch.cuda.empty_cache()


@contextmanager
def naming_out_of_memory(message: str) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if is_out_of_memory(error):
            raise OutOfMemory(message) from error
        raise
