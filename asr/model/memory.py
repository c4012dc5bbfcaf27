"""What the encoder hands to the decoder. Shapes: B clips, T encoder frames, D channels."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence


@dataclass(frozen=True)
class Memory:
    output: Tensor  # [B, T, D]
    key_bias: Tensor  # [B, T], added to the attention logits: -inf on padding
    frames: Tensor  # [B], how many leading frames hold audio
    views: tuple[Tensor, ...] = ()  # [B, T, D] for each decoder layer, when they do not all read `output`
    is_padded: bool = True  # false if `key_bias` is known to be all zeros

    @property
    def mask(self) -> Tensor:
        """[B, frames], true on the frames that hold audio."""
        return length_mask(self.frames, self.output.shape[1])

    def view(self, layer: int) -> Tensor:
        return self.views[layer] if self.views else self.output

    def by_frame(self, weights: Tensor, clips: Tensor) -> Tensor:
        """Attention [N, T] over these `clips` [N], on the frames of `mask`. They differ only if the encoder pools."""
        return weights

    @staticmethod
    def unpadded(output: Tensor, *views: Tensor) -> "Memory":
        frames = torch.full(output.shape[:1], output.shape[1], device=output.device)
        return Memory(output, output.new_zeros(output.shape[:2]), frames, views, is_padded=False)

    @classmethod
    def join(cls, parts: Sequence["Memory"]) -> "Memory":
        return Memory(
            join_padded([part.output for part in parts]),
            join_padded([part.key_bias for part in parts], -torch.inf),
            torch.cat([part.frames for part in parts]),
            tuple(join_padded(views) for views in zip(*(part.views for part in parts), strict=True)),
            any(part.is_padded or part.output.shape[1] != parts[0].output.shape[1] for part in parts),
        )


def join_padded(batches: Sequence[Tensor], padding: float = 0.0) -> Tensor:
    return pad_sequence([row for batch in batches for row in batch], batch_first=True, padding_value=padding)


def length_mask(lengths: Tensor, size: int) -> Tensor:
    """[B, size], true on the first `lengths` places of each row."""
    return torch.arange(size, device=lengths.device) < lengths[:, None]


def as_bias(mask: Tensor) -> Tensor:
    return torch.where(mask, 0.0, -torch.inf)
