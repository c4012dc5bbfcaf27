"""Puts a set of kernels into a model, by swapping its leaf modules."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn

from asr.kernels.linear import CastLinear, PackedInt8Linear, PlainInt8Linear
from asr.model.attention import Product
from asr.model.decoder import TiedEmbedding

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
LINEARS: dict[str, Callable[[Tensor, Tensor | None], nn.Module]] = {
    **{name: partial(CastLinear, dtype=dtype) for name, dtype in DTYPES.items()},
    "int8-packed": PackedInt8Linear,
    "int8-plain": PlainInt8Linear,
}
PRODUCTS: dict[str, Callable[[], Product]] = {
    f"{name}-{mode}": partial(Product, dtype, mode == "fused")
    for name, dtype in DTYPES.items()
    for mode in ("fused", "plain")
}


@dataclass(frozen=True)
class Kernels:
    linear: str  # a key of LINEARS
    encoder_product: str  # keys of PRODUCTS: many queries and few queries favour different kernels
    decoder_product: str


class _SplitEmbedding(nn.Module):
    """Looks tokens up in the stored matrix, and scores them with a faster copy of it."""

    table: Tensor

    def __init__(self, table: Tensor, projection: nn.Module) -> None:
        super().__init__()
        self.register_buffer("table", table)
        self.logits = projection

    def forward(self, tokens: Tensor) -> Tensor:
        return self.table[tokens].float()


def install(model: nn.Module, kernels: Kernels) -> None:
    """Changes `model` in place, for inference only."""
    linear = LINEARS[kernels.linear]
    for name in [name for name, _ in model.named_modules()]:  # by name, so that each old weight is freed in turn
        module = model.get_submodule(name)
        if isinstance(module, nn.Linear):
            model.set_submodule(name, linear(module.weight.detach(), module.bias.detach()))
        elif isinstance(module, TiedEmbedding):
            model.set_submodule(name, _SplitEmbedding(module.weight.detach(), linear(module.weight.detach(), None)))
        elif isinstance(module, Product):
            product = kernels.encoder_product if name.startswith("encoder") else kernels.decoder_product
            model.set_submodule(name, PRODUCTS[product]())
    for parameter in model.parameters():  # what is left of a checkpoint that was stored in half precision
        parameter.data = parameter.data.float()
