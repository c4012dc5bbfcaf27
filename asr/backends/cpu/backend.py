"""The CPU's choices."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

import torch
from torch import Tensor, nn

from asr.backends.base import Backend, BatchLimits, R, T
from asr.backends.cpu.autotune import choose_kernels
from asr.backends.cpu.dropout import FastDropoutAdd
from asr.backends.cpu.linear import PackedLinear
from asr.backends.cpu.packed import PackedDecoder
from asr.backends.cpu.subsampling import PiecewiseConvolutions
from asr.backends.cpu.threads import Governor, map_on_workers, start_on_spare_worker, whole_rounds
from asr.backends.cpu.tiled import ACTIVATIONS, TiledFeedForward, TiledLinear
from asr.backends.cpu.weight_cache import install_packed
from asr.backends.kernel_caches import limit_kernel_caches
from asr.backends.kernels import Kernels, detach_small_weights
from asr.model.blocks import DropoutAdd, FeedForward
from asr.model.conformer import RelativeAttentionKernel
from asr.model.decoder import Decoder, Head
from asr.model.memory import Memory
from asr.model.state import DecoderState, LayerState
from asr.model.subsampling import SeparableConvolutions
from asr.search.incremental import has_plain_caches
from asr.search.state import Search, SearchState


class CpuBackend(Backend):
    reader_threads = 0  # the model already takes every core
    encoder_batch = 1  # one window already fills a CPU, and alone it needs no padding and stays in the cache

    def __init__(self) -> None:
        super().__init__(torch.device("cpu"))
        self._governor = Governor()

    def kernels(self, precision: str) -> Kernels:
        limit_kernel_caches()  # already, since choosing may time some
        return choose_kernels(precision).kernels()

    def batch_limits(self, window_seconds: float, window_bytes: int) -> BatchLimits:
        return BatchLimits(seconds=480.0, windows=56)  # larger ones are a few percent faster, and take much more memory

    def training_precision(self) -> str:
        return "fp32"

    def prepare_inference(self, module: nn.Module, kernels: Kernels, sources: Sequence[Path] = ()) -> None:
        if isinstance(kernels.linear, type) and issubclass(kernels.linear, PackedLinear):
            detach_small_weights(module)
            install_packed(module, kernels.linear, sources)
        super().prepare_inference(module, kernels)
        for name, part in list(module.named_modules()):
            if isinstance(part, SeparableConvolutions):
                module.set_submodule(name, PiecewiseConvolutions(part))
            elif isinstance(part, RelativeAttentionKernel) and kernels.relative_attention:
                module.set_submodule(name, kernels.relative_attention())
            elif (
                isinstance(part, FeedForward)
                and isinstance(part.expand, TiledLinear)
                and isinstance(part.contract, TiledLinear)
                and part.activation in ACTIVATIONS
            ):
                module.set_submodule(name, TiledFeedForward(part.expand, ACTIVATIONS[part.activation], part.contract))

    def prepare_convolutional(self, module: nn.Module) -> None:
        if torch.cpu.get_capabilities().get("avx512_bf16"):  # elsewhere bf16 is emulated, and slower than fp32
            module.to(torch.bfloat16)
        else:
            self.prepare_inference(module, self.kernels("auto"))

    def prepare_training(self, module: nn.Module) -> None:
        for name, part in list(module.named_modules()):
            if isinstance(part, DropoutAdd):
                module.set_submodule(name, FastDropoutAdd(part.rate).train(part.training))

    def map(self, work: Callable[[T], R], items: Sequence[T]) -> list[R]:
        count = whole_rounds(len(items))
        return map_on_workers(work, items[:count]) + super().map(work, items[count:])

    def start_on_spare(self, work: Callable[[], R]) -> Future[R] | None:
        return start_on_spare_worker(work)

    def pacing(self) -> AbstractContextManager[None]:
        return self._governor.pacing()

    def start_decoder(self, decoder: Decoder, memory: Memory) -> DecoderState:
        """A clip at a time, which stays in the processor's cache and needs no large scratch tensors."""
        count, layers, per_clip = len(memory.frames), list[LayerState](), []
        if count == 1:
            return decoder.start(memory)
        for clip in range(count):
            output, key_bias, frames, *views = (
                x[clip : clip + 1] for x in (memory.output, memory.key_bias, memory.frames, *memory.views)
            )
            one = decoder.start(Memory(output, key_bias, frames, tuple(views)))
            layers = layers or [LayerState(_room(x.keys, count), _room(x.values, count)) for x in one.layers]
            for layer, part in zip(layers, one.layers, strict=True):
                layer.keys[clip], layer.values[clip] = part.keys, part.values
            per_clip.append(one.per_clip)
        joined = {name: torch.cat([each[name] for each in per_clip]) for name in per_clip[0]}
        return DecoderState(layers, memory.key_bias, memory.frames, memory.is_padded, joined)

    def searcher(self, decoder: Decoder, state: DecoderState, heads: Sequence[Head]) -> Callable[..., Search]:
        if not has_plain_caches(decoder):
            return super().searcher(decoder, state, heads)
        return partial(SearchState, PackedDecoder(decoder, state, heads))


def _room(one: Tensor, clips: int) -> Tensor:
    """For so many clips, each laid out as this one is."""
    return one.new_empty_strided((clips, *one.shape[1:]), (one.numel(), *one.stride()[1:]))
