"""What an encoder's frames can see: the whole clip, their chunk and some audio before it, or a stream's caches.

A block's attention and convolution go through a `Context`, so that one forward pass serves all three.
Shapes: B clips, T frames, S cached frames, D channels, H heads, d channels in a head.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from asr.model.memory import as_bias

Kernel = Callable[[Tensor, Tensor, Tensor, Tensor | None], Tensor]  # the queries are those of the last keys' frames


class Context:
    """The whole clip."""

    def attend(self, kernel: Kernel, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None) -> Tensor:
        return kernel(queries, keys, values, bias)

    def convolve(self, depthwise: nn.Conv2d, x: Tensor) -> Tensor:
        return _depthwise(depthwise, x, _reach(depthwise))


WHOLE_CLIP = Context()


@dataclass(frozen=True)
class Chunks(Context):
    """A frame sees its own chunk, and `left` frames before that. To a convolution, later chunks are zeros.

    That is dynamic chunk convolution (Li et al., 2023). Unlike a causal kernel, it costs whole clips nothing.
    """

    size: int
    left: int

    def bias(self, key_bias: Tensor) -> Tensor:
        """[B, 1, T, T], from the bias [B, T] that hides padding."""
        places = torch.arange(key_bias.shape[1], device=key_bias.device)
        from_first = places - (places - places % self.size)[:, None]
        bias = key_bias[:, None, None] + as_bias((from_first >= -self.left) & (from_first < self.size))
        return bias.masked_fill(places == places[:, None], 0.0)  # a softmax over padding alone is not a number

    def convolve(self, depthwise: nn.Conv2d, x: Tensor) -> Tensor:
        (clips, frames, width), reach = x.shape, _reach(depthwise)
        chunks = functional.pad(x, (0, 0, reach, -frames % self.size)).unfold(1, reach + self.size, self.size)
        rows = functional.pad(chunks.mT, (0, 0, 0, reach)).flatten(0, 1)  # [B·chunks, reach + size + reach, D]
        return _depthwise(depthwise, rows, 0).reshape(clips, -1, width)[:, :frames]


class Tail:
    """The last frames of a stream, as [..., S, channels]. New ones are only on trial until they are kept."""

    def __init__(self) -> None:
        self._room = torch.empty(0, 0)  # with space to spare, since copying it at each step would take a third of one
        self._kept = self._end = 0

    def extended(self, new: Tensor, limit: int) -> Tensor:
        """Up to `limit` kept frames, and then the `new` ones, which replace any on trial."""
        count = min(self._kept, limit)
        if self._kept + new.shape[-2] > self._room.shape[-2]:
            room = new.new_empty(*new.shape[:-2], 2 * limit + new.shape[-2], new.shape[-1])
            if count:
                room[..., :count, :] = self._room[..., self._kept - count : self._kept, :]
            self._room, self._kept = room, count
        self._end = self._kept + new.shape[-2]
        self._room[..., self._kept : self._end, :] = new
        return self._room[..., self._kept - count : self._end, :]

    def keep(self, count: int) -> None:
        self._kept = min(self._kept + count, self._end)


class BlockCache:
    def __init__(self, left: int) -> None:
        self.left, self.keys, self.values, self.convolution = left, Tail(), Tail(), Tail()


class EncoderCache:
    """All that the encoder remembers of one stream. The caller owns it, so any number of streams can share a model."""

    def __init__(self, layers: int, left: int, stride: int) -> None:
        self.features, self.blocks, self._stride = Tail(), [BlockCache(left) for _ in range(layers)], stride

    def keep(self, frames: int) -> None:
        """So many frames of the last pass become the past. The next pass begins with the features after them."""
        self.features.keep(frames * self._stride)
        for block in self.blocks:
            for tail in (block.keys, block.values, block.convolution):
                tail.keep(frames)


@dataclass(frozen=True)
class Streams(Context):
    """The new frames of several streams, one after another in a single row.

    So they need no padding, and share each reading of the weights, which is most of the cost of a short pass.
    """

    caches: Sequence[BlockCache]
    frames: list[int]  # of each

    def attend(self, kernel: Kernel, queries: Tensor, keys: Tensor, values: Tensor, bias: Tensor | None) -> Tensor:
        parts = zip(self.caches, *(x.split(self.frames, 2) for x in (queries, keys, values)), strict=True)
        found = [kernel(q, it.keys.extended(k, it.left), it.values.extended(v, it.left), None) for it, q, k, v in parts]
        return torch.cat(found, 2)

    def convolve(self, depthwise: nn.Conv2d, x: Tensor) -> Tensor:
        """As products, since torch's convolution makes a new plan for each length, which takes longer than they do."""
        reach, taps, found = _reach(depthwise), depthwise.weight.flatten(1).T.contiguous(), []  # taps: [kernel, D]
        for cache, new in zip(self.caches, x.split(self.frames, 1), strict=True):
            seen = cache.convolution.extended(new, reach)
            padded = functional.pad(seen, (0, 0, reach + new.shape[1] - seen.shape[1], reach))
            found.append((padded.unfold(1, len(taps), 1).mT * taps).sum(2))
        return torch.cat(found, 1) + cast(Tensor, depthwise.bias)


def _reach(depthwise: nn.Conv2d) -> int:
    return depthwise.kernel_size[1] // 2


def _depthwise(layer: nn.Conv2d, x: Tensor, padding: int) -> Tensor:
    """Two-dimensional, because [B, T, D] is then a channels-last image and needs no transposing copy."""
    image = x[:, None].permute(0, 3, 1, 2)
    image = functional.conv2d(image, layer.weight, layer.bias, padding=(0, padding), groups=layer.groups)
    return image.permute(0, 2, 3, 1).squeeze(1)
