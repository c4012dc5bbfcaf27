"""int8 replacements for `nn.Linear` at inference, with fp32 inputs and outputs.

Every row of the input is scaled by itself. One scale for the whole tensor is a little faster, but makes
a clip's text depend on its batch.
"""

import warnings
from functools import cache

import torch
from torch import Tensor, nn

# On a torch without them, the timing picks another kernel.
warnings.filterwarnings("ignore", ".*quantized tensor creation.*deprecated", module=__name__)


class PackedInt8Linear(nn.Module):
    """FBGEMM's product, the fastest on x86 for the few rows of a decoder step."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.packed = _packed(*_quantised_rows(weight, _packed_weight_limit()))
        self.offset = None if bias is None else bias.to(torch.float32, copy=True)

    def forward(self, x: Tensor) -> Tensor:
        scales = _row_scales(x, 127)
        return _rescaled(_packed_product(x / scales, self.packed), scales, self.offset)


class PlainInt8Linear(nn.Module):
    """Torch's own int8 product, which is fast where the processor has instructions for it."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.integers, self.scales = _quantised_rows(weight, 127)
        self.offset = None if bias is None else bias.to(torch.float32, copy=True)

    def forward(self, x: Tensor) -> Tensor:
        scales = _row_scales(x, 127)
        sums = torch._int_mm((x / scales).round_().to(torch.int8).flatten(0, -2), self.integers.T)
        return _rescaled((sums * self.scales).unflatten(0, x.shape[:-1]), scales, self.offset)


def _row_scales(x: Tensor, limit: int) -> Tensor:
    return torch.maximum(x.amax(-1, keepdim=True), x.amin(-1, keepdim=True).neg_()).clamp_(min=1e-12).div_(limit)


def _rescaled(products: Tensor, scales: Tensor, offset: Tensor | None) -> Tensor:
    return products.mul_(scales) if offset is None else torch.addcmul(offset, products, scales, out=products)


def _quantised_rows(weight: Tensor, limit: int) -> tuple[Tensor, Tensor]:
    integers, scales = torch.empty(weight.shape, dtype=torch.int8), torch.empty(len(weight), 1)
    for rows, to_integers, to_scales in zip(*(x.split(1024) for x in (weight, integers, scales)), strict=True):
        to_scales.copy_(_row_scales(rows.float(), limit))
        to_integers.copy_((rows / to_scales).round_())
    return integers, scales[:, 0]


def _packed(integers: Tensor, scales: Tensor) -> torch.ScriptObject:
    zeros = torch.zeros(len(scales), dtype=torch.long)
    quantised = torch._make_per_channel_quantized_tensor(integers, scales.double(), zeros, 0)
    return torch.ops.quantized.linear_prepack(quantised, None)


def _packed_product(x: Tensor, packed: torch.ScriptObject) -> Tensor:
    return torch.ops.quantized.linear_with_input_q_dq_qweight_dq_output_fp32(x, 1.0, 128, packed)


@cache
def _packed_weight_limit() -> int:
    """Without VNNI, pairs of products are summed in 16 bits and saturate, unless the weights keep to 7 bits."""
    largest = _packed(torch.full((64, 64), 127, dtype=torch.int8), torch.ones(64))
    return 127 if _packed_product(torch.full((4, 64), 127.0), largest).eq(64 * 127 * 127).all() else 63
