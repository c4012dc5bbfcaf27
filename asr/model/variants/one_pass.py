"""Non-autoregressive decoders: every token at once, with no causal mask. Shapes: B clips, K beams, L slots."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from asr.model.attention import CrossAttention
from asr.model.config import ModelConfig
from asr.model.decoder import Decoded, Decoder, Head
from asr.model.memory import Memory, as_bias, length_mask
from asr.model.positions import Positions
from asr.model.state import DecoderState


class OnePassDecoder(Decoder):
    """Its first call runs the layers for all slots, and every call hands out the next ones, whatever it is fed.

    So the search, its scorers and the trainer treat it like any other decoder.
    """

    def __init__(self, config: ModelConfig, positions: Positions, attentions: Sequence[CrossAttention]) -> None:
        super().__init__(config, positions, attentions)
        self.slot = nn.Embedding(2, config.width)  # the input of an ordinary slot, and of the last, which always stops

    def slots(self, memory: Memory, lengths: Tensor | None) -> Tensor:
        raise NotImplementedError

    def start(self, memory: Memory, lengths: Tensor | None = None) -> DecoderState:
        state = super().start(memory)
        state.per_clip["slots"] = self.slots(memory, lengths)
        return state

    def forward(self, tokens: Tensor, state: DecoderState, heads: Sequence[Head] = ()) -> Decoded:
        clips, beams, count = tokens.shape
        slots = state.per_clip["slots"]
        if "hidden" not in state.per_clip:
            places = torch.arange(int(slots.max()), device=slots.device)
            x = self.dropout(self.slot((places == slots[:, None] - 1).long()) + self.positions(places))
            whole = self.run_layers(x, as_bias(length_mask(slots, len(places)))[:, None, None], 1, state, heads)
            state.per_clip |= {"hidden": whole.hidden[:, 0], "attention": whole.attention[:, 0]}
        wanted = torch.arange(state.position, state.position + count, device=slots.device)
        index = torch.arange(clips, device=slots.device)[:, None, None], torch.minimum(wanted, slots[:, None, None] - 1)
        state.advance(beams, count)
        hidden, attention = state.per_clip["hidden"][index], state.per_clip["attention"][index]
        return Decoded(hidden.expand(-1, beams, -1, -1), attention.expand(-1, beams, -1, -1, -1))


class PredictedLengthDecoder(OnePassDecoder):
    def __init__(self, config: ModelConfig, positions: Positions, attentions: Sequence[CrossAttention]) -> None:
        super().__init__(config, positions, attentions)
        self.counter = nn.Linear(config.width, 1)
        nn.init.constant_(self.counter.bias, -2.0)

    def token_count(self, memory: Memory) -> Tensor:
        """[B]. A sum of what each frame contributes, so that it carries over to any length of audio."""
        return (self.counter(memory.output)[..., 0].float().sigmoid() * memory.mask).sum(-1)

    def slots(self, memory: Memory, lengths: Tensor | None) -> Tensor:
        return self.token_count(memory).round().long() + 1 if lengths is None else lengths


class CutAtStopDecoder(OnePassDecoder):
    """A slot for every frame, since fast speech has nearly as many letters. The first stop token ends the text."""

    def slots(self, memory: Memory, lengths: Tensor | None) -> Tensor:
        slots = memory.frames + 1
        return slots if lengths is None else torch.maximum(slots, lengths)
