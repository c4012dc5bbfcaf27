"""What the rest of the program asks of a device."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import nn

from asr.backends.kernels import Kernels, install
from asr.model.decoder import Decoder, Head
from asr.model.memory import Memory
from asr.model.state import DecoderState
from asr.search.incremental import IncrementalDecoder


@dataclass(frozen=True)
class BatchLimits:
    seconds: float  # of audio: cross-attention caches take most of the memory, and grow with it
    windows: int  # each has its own beams, however short it is


class Backend(ABC):
    batch_limits: BatchLimits
    batches_encoder: bool  # whether the encoder gains from taking several clips at once

    def __init__(self, device: torch.device) -> None:
        self.device = device

    @abstractmethod
    def kernels(self, precision: str) -> Kernels:
        """For inference. Raises `UsageError` for a precision that this device lacks."""

    @abstractmethod
    def training_precision(self) -> str:
        """What "auto" means in training."""

    def prepare_inference(self, module: nn.Module, kernels: Kernels) -> None:
        install(module, kernels)
        module.to(self.device)

    def prepare_training(self, module: nn.Module) -> None:
        module.to(self.device)

    def start_decoder(self, decoder: Decoder, memory: Memory) -> DecoderState:
        return decoder.start(memory)

    def incremental(self, decoder: Decoder, state: DecoderState, heads: Sequence[Head]) -> IncrementalDecoder:
        return IncrementalDecoder(decoder, state, heads)


def is_out_of_memory(error: RuntimeError) -> bool:
    """A CPU's allocator has no exception of its own."""
    return isinstance(error, torch.OutOfMemoryError) or "can't allocate memory" in str(error)
