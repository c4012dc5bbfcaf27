"""The masked autoregressive decoder. Shapes: B clips, K beams, U new tokens, T frames, D channels, V vocabulary."""

from collections.abc import Sequence
from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from asr.model.attention import CrossAttention
from asr.model.blocks import DecoderBlock, LayerNorm, final_norm
from asr.model.config import ModelConfig
from asr.model.memory import Memory
from asr.model.positions import Positions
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
    def __init__(self, config: ModelConfig, positions: Positions, attentions: Sequence[CrossAttention]) -> None:
        super().__init__()
        self.embedding = TiedEmbedding(config.vocabulary, config.width)
        self.output = None if config.decoder.tie_embeddings else TiedEmbedding(config.vocabulary, config.width)
        self.scale = config.width**0.5 if config.decoder.scale_embeddings else 1.0
        self.positions = positions
        self.dropout = nn.Dropout(config.dropout)
        self.blocks = nn.ModuleList(DecoderBlock(config, attention) for attention in attentions)
        self.norm = final_norm(config, LayerNorm)
        self.pointer: nn.Module | None = None

    def start(self, memory: Memory, lengths: Tensor | None = None) -> DecoderState:
        """Training also gives each clip's number of labels, for a decoder that must know it beforehand."""
        attentions = [cast(DecoderBlock, block).cross_attention for block in self.blocks]
        layers = [attention.start(memory.view(index)) for index, attention in enumerate(attentions)]
        return DecoderState(layers, memory.key_bias, memory.frames, memory.is_padded)

    def forward(self, tokens: Tensor, state: DecoderState, heads: Sequence[Head] = ()) -> Decoded:
        """Append `tokens` [B, K, U], or their embeddings, to `state`. Training is this call on an empty state."""
        beams, count = tokens.shape[1:3]
        embedded = tokens if tokens.is_floating_point() else self.embedding(tokens)
        x = self.dropout(embedded * self.scale + self.positions(state.next_positions(count))).flatten(1, 2)
        return self.run_layers(x, state.advance(beams, count), beams, state, heads)

    def run_layers(
        self, x: Tensor, bias: Tensor | None, beams: int, state: DecoderState, heads: Sequence[Head]
    ) -> Decoded:
        watched_layers = {layer for layer, _ in heads}
        weights, attention = [], x.new_zeros(*x.shape[:2], 0, state.key_bias.shape[1])
        shape = beams, x.shape[1] // beams
        for index, (block, layer) in enumerate(zip(self.blocks, state.layers, strict=True)):
            x, layer_weights = block(x, bias, beams, layer, state, index in watched_layers)
            weights.append(layer_weights)
        if heads:
            attention = torch.stack([weights[layer][:, head] for layer, head in heads], dim=2).float()
        return Decoded(self.norm(x).unflatten(1, shape), attention.unflatten(1, shape))

    def logits(self, hidden: Tensor) -> Tensor:
        return (self.output or self.embedding).logits(hidden)

    def point(self, scores: Tensor, hidden: Tensor, allowed: Tensor) -> Tensor:
        """Log-probabilities [..., V], with the pointer's copies of the `allowed` tokens mixed in."""
        assert self.pointer is not None
        embeddings = self.embedding(torch.arange(scores.shape[-1], device=scores.device))
        return self.pointer(scores, hidden, embeddings, allowed)
