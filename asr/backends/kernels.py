"""Puts a set of kernels into a model, by swapping its leaf modules.

Each takes and returns fp32, so that residuals and norms keep their precision.
"""

import timeit
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from asr.errors import UsageError
from asr.model.attention import AttentionKernel, CrossAttention
from asr.model.decoder import TiedEmbedding

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
MakeLinear = Callable[[Tensor, Tensor | None], nn.Module]  # from a weight and a bias
MakeAttention = Callable[[], AttentionKernel]


@dataclass(frozen=True)
class Kernels:
    linear: MakeLinear
    encoder_attention: MakeAttention  # many queries and few queries favour different kernels
    decoder_attention: MakeAttention
    cross_attention: MakeAttention  # for softmax attention over the audio
    is_fp32: bool  # the linear layers are, so the embedding can stay as it is
    relative_attention: Callable[[], nn.Module] | None = None  # in place of a Conformer's, which uses the encoder's


class CastLinear(nn.Module):
    weight: Tensor
    bias: Tensor | None

    def __init__(self, weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> None:
        super().__init__()
        self.register_buffer("weight", weight.to(dtype))
        self.register_buffer("bias", None if bias is None else bias.to(dtype))

    def forward(self, x: Tensor) -> Tensor:
        return functional.linear(x.to(self.weight.dtype), self.weight, self.bias).float()


class CastAttention(AttentionKernel):
    """Torch's fused attention, with its caches in `dtype`."""

    def __init__(self, dtype: torch.dtype) -> None:
        super().__init__()
        self.dtype = dtype

    def forward(
        self, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None, is_causal: bool = False
    ) -> Tensor:
        return super().forward(queries.to(self.dtype), *self.for_cache(keys, values), bias, is_causal).to(queries.dtype)

    def for_cache(self, keys: Tensor, values: Tensor, is_final: bool = False) -> tuple[Tensor, Tensor]:
        return super().for_cache(keys.to(self.dtype), values.to(self.dtype), is_final)


def gpu_kernels(precision: str) -> Kernels:
    """Published weights are in fp16, and bf16 would round them to three bits fewer."""
    if precision == "int8":
        raise UsageError("int8 is for CPUs; on a GPU use auto, fp16, bf16 or fp32")
    dtype = DTYPES["fp16" if precision == "auto" else precision]
    attention = partial(CastAttention, dtype)
    return Kernels(partial(CastLinear, dtype=dtype), attention, attention, attention, dtype == torch.float32)


@torch.inference_mode()
def seconds_for_each_weight(kernels: Kernels, device: torch.device, rows: int) -> float:
    """Of a large linear layer, on so many rows. It is the best of a few tries, since other work may come and go."""
    weight, x = torch.ones(4096, 1024), torch.ones(rows, 1024, device=device)
    layer = kernels.linear(weight, None).to(device)
    return min(timeit.repeat(lambda: layer(x).cpu(), number=1, repeat=12)) / weight.numel()


class _SplitEmbedding(nn.Module):
    """Looks tokens up in the stored matrix, and scores them with a faster copy of it.

    The copy is centred, which moves all logits alike, and its columns are scaled to one deviation. Narrow columns tend
    to meet the hidden state's outlier channels, so this cuts the error of int8 logits about sevenfold.
    """

    table: Tensor
    deviation: Tensor

    def __init__(self, table: Tensor, linear: MakeLinear) -> None:
        super().__init__()
        deviation, centre = torch.std_mean(table[:: 1 + len(table) // 4096].float(), dim=0)
        self.register_buffer("deviation", deviation.clamp(min=1e-6))
        self.projection = linear((table - centre).div_(self.deviation), None)
        self.register_buffer("table", table.to(torch.float16, copy=True))

    def forward(self, tokens: Tensor) -> Tensor:
        return self.table[tokens].float()

    def logits(self, hidden: Tensor) -> Tensor:
        return self.projection(hidden * self.deviation)


def detach_small_weights(model: nn.Module) -> None:
    """Copies all that `install` will not replace, so that it does not keep the mapped checkpoint in memory."""
    for module in model.modules():
        for name, parameter in module.named_parameters(recurse=False):
            if not (name == "weight" and isinstance(module, nn.Linear | TiedEmbedding)):
                parameter.data = parameter.data.to(torch.float32, copy=True)


def install(model: nn.Module, kernels: Kernels) -> None:
    """Changes `model` in place, for inference only."""

    def swap(name: str) -> None:  # by name, so that each old weight is freed in turn
        module = model.get_submodule(name)
        if isinstance(module, nn.Linear):
            bias = None if module.bias is None else module.bias.detach()
            model.set_submodule(name, kernels.linear(module.weight.detach(), bias))
        elif isinstance(module, TiedEmbedding) and not kernels.is_fp32:
            model.set_submodule(name, _SplitEmbedding(module.weight.detach(), kernels.linear))
        elif isinstance(module, AttentionKernel):
            attention = kernels.encoder_attention if name.startswith("encoder") else kernels.decoder_attention
            is_cross = type(model.get_submodule(name.rpartition(".")[0])) is CrossAttention
            model.set_submodule(name, (kernels.cross_attention if is_cross else attention)())

    detach_small_weights(model)
    # Packing a matrix uses one core, and the vocabulary's takes as long as all the others.
    names = sorted((name for name, _ in model.named_modules()), key=lambda name: not name.endswith("embedding"))
    with ThreadPoolExecutor(min(2, torch.get_num_threads())) as threads:
        list(threads.map(swap, names))
    for parameter in model.parameters():  # an embedding that stays may have been stored in half precision
        parameter.data = parameter.data.float()
