"""int8 replacements for `nn.Linear` at inference, with fp32 inputs and outputs.

Every row of the input is scaled by itself. One scale for the whole tensor is a little faster, but makes
a clip's text depend on its batch.
"""

import warnings
from functools import cache

import torch
from torch import Tensor

from asr.backends.cpu.linear import PackedLinear

# On a torch without them, the timing picks another kernel.
warnings.filterwarnings("ignore", ".*quantized tensor creation.*deprecated", module=__name__)

_ROWS_AT_ONCE = 1024  # of a weight, so that its floats stay in the processor's cache
_ROWS_BEFORE_REORDERING = 400  # multiplying so many as floats costs about what FBGEMM's reordering does
_LEAST_ROWS = 40  # that a call counts as, since it first turns the weight into floats


class PlainInt8Linear(PackedLinear):
    """Torch's own int8 product, which is fast where the processor has instructions for it."""

    @classmethod
    def packed_bytes(cls, weight: Tensor) -> int:
        return 4 * len(weight) + weight.numel()

    @classmethod
    def pack(cls, weight: Tensor, packed: Tensor) -> None:
        parts = (x.split(_ROWS_AT_ONCE) for x in (weight, *_integers_and_scales(packed, len(weight))))
        for rows, integers, scales in zip(*parts, strict=True):
            scales.copy_(_row_scales(rows.float(), cls.largest_weight())[:, 0])
            integers.copy_((rows / scales[:, None]).round_())

    @classmethod
    def largest_weight(cls) -> int:
        return 127

    def forward(self, x: Tensor) -> Tensor:
        scales = _row_scales(x, 127)
        products = self.product((x / scales).round_().reshape(-1, self.inputs)).view(*x.shape[:-1], self.outputs)
        if self.offset is None:
            return products.mul_(scales)
        return torch.addcmul(self.offset, products, scales, out=products)

    def product(self, x: Tensor) -> Tensor:
        """Of rows [M, K] of whole numbers within ±127."""
        integers, scales = _integers_and_scales(self.packed, self.outputs)
        return torch._int_mm(x.to(torch.int8), integers.T) * scales


class FbgemmInt8Linear(PlainInt8Linear):
    """FBGEMM's product, torch's fastest on x86 for the few rows of a decoder step.

    It needs the weights in an order of its own, which cannot be stored and takes seconds to make for a large model. So
    a layer multiplies the same integers as floats, with the same result, until it has had enough work for that to pay.
    """

    _reordered: torch.ScriptObject | None = None
    _rows = 0

    @classmethod
    def largest_weight(cls) -> int:
        return _fbgemm_weight_limit()

    def product(self, x: Tensor) -> Tensor:
        packed, reordered = self.packed, self._reordered  # in this order, since another thread may be swapping them
        if reordered is not None:
            return _fbgemm_product(x, reordered)
        integers, scales = _integers_and_scales(packed, self.outputs)
        before = self._rows
        self._rows = after = before + max(len(x), _LEAST_ROWS)
        if not before <= _ROWS_BEFORE_REORDERING < after:
            return torch.cat([x @ part.float().T for part in integers.split(_ROWS_AT_ONCE)], dim=1).mul_(scales)
        self._reordered, self.packed = _reordered(integers, scales), packed.new_empty(0)
        return _fbgemm_product(x, self._reordered)


def _integers_and_scales(packed: Tensor, outputs: int) -> tuple[Tensor, Tensor]:
    """[N, K] and [N]."""
    return packed[4 * outputs :].view(torch.int8).view(outputs, -1), packed[: 4 * outputs].view(torch.float32)


def _row_scales(x: Tensor, limit: int) -> Tensor:
    return torch.maximum(x.amax(-1, keepdim=True), x.amin(-1, keepdim=True).neg_()).clamp_(min=1e-12).div_(limit)


def _reordered(integers: Tensor, scales: Tensor) -> torch.ScriptObject:
    zeros = torch.zeros(len(scales), dtype=torch.long)
    quantised = torch._make_per_channel_quantized_tensor(integers, scales.double(), zeros, 0)
    return torch.ops.quantized.linear_prepack(quantised, None)


def _fbgemm_product(x: Tensor, reordered: torch.ScriptObject) -> Tensor:
    return torch.ops.quantized.linear_with_input_q_dq_qweight_dq_output_fp32(x, 1.0, 128, reordered)


@cache
def _fbgemm_weight_limit() -> int:
    """Without VNNI, pairs of products are summed in 16 bits and saturate, unless the weights keep to 7 bits."""
    largest = _reordered(torch.full((64, 64), 127, dtype=torch.int8), torch.ones(64))
    return 127 if _fbgemm_product(torch.full((4, 64), 127.0), largest).eq(64 * 127 * 127).all() else 63
