"""The masked autoregressive decoder. Shapes: B clips, K beams, U new tokens, T frames, D channels, V vocabulary."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from asr.model.attention import CrossAttention
from asr.model.blocks import DecoderBlock
from asr.model.config import ModelConfig
from asr.model.memory import Memory
from asr.model.positions import PositionTable, SinusoidalPositions
from asr.model.state import DecoderState

Head = tuple[int, int]  # a decoder layer, and one of its cross-attention heads


class Decoded(NamedTuple):
    hidden: Tensor  # [B, K, U, D]; `Decoder.logits` takes it, so that callers project only the rows that they need
    attention: Tensor  # [B, K, U, requested heads, T]


class TiedEmbedding(nn.Module):
    """One matrix [V, D] that embeds tokens and scores them."""

    def __init__(self, vocabulary: int, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(vocabulary, width))
        nn.init.normal_(self.weight, std=width**-0.5)

    def forward(self, tokens: Tensor) -> Tensor:
        return functional.embedding(tokens, self.weight)

    def logits(self, hidden: Tensor) -> Tensor:
        return functional.linear(hidden, self.weight)


class Decoder(nn.Module):
    def __init__(
        self,
        config: ModelConfig,
        positions: SinusoidalPositions | PositionTable,
        cross_attentions: Sequence[CrossAttention],
    ) -> None:
        super().__init__()
        self.embedding = TiedEmbedding(config.vocabulary, config.width)
        self.scale = config.width**0.5 if config.decoder.scale_embeddings else 1.0
        self.positions = positions
        self.dropout = nn.Dropout(config.dropout)
        self.blocks = nn.ModuleList(DecoderBlock(config, attention) for attention in cross_attentions)
        self.norm = nn.LayerNorm(config.width)

    def start(self, memory: Memory) -> DecoderState:
        attentions = [block.get_submodule("cross_attention") for block in self.blocks]
        layers = [attention.start(memory.view(index)) for index, attention in enumerate(attentions)]  # type: ignore[operator]
        return DecoderState(layers, memory.key_bias, memory.frames)

    def forward(self, tokens: Tensor, state: DecoderState, heads: Sequence[Head] = ()) -> Decoded:
        """Append `tokens` [B, K, U] to the beams of `state`. Training is this call on an empty state."""
        clips, beams, count = tokens.shape
        places = torch.arange(state.position, state.position + count, device=tokens.device)
        x = self.dropout(self.embedding(tokens) * self.scale + self.positions(places)).flatten(1, 2)
        bias = state.admit(beams, count)
        watched_layers = {layer for layer, _ in heads}
        weights = []
        for index, (block, layer) in enumerate(zip(self.blocks, state.layers, strict=True)):
            x, layer_weights = block(x, bias, beams, layer, state, index in watched_layers)
            weights.append(layer_weights)
        attention = x.new_zeros(clips, beams * count, 0, state.key_bias.shape[1])
        if heads:
            attention = torch.stack([weights[layer][:, head] for layer, head in heads], dim=2).float()
        return Decoded(self.norm(x).unflatten(1, (beams, count)), attention.unflatten(1, (beams, count)))

    def logits(self, hidden: Tensor) -> Tensor:
        return self.embedding.logits(hidden)
