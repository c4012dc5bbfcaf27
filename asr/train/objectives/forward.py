"""The forward pass that all objectives share. Shapes: B examples, U labels, T frames, V vocabulary."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, cast

import torch
from torch import Tensor
from torch.nn import functional

from asr.align.forced import ctc_forced_align, token_spans
from asr.data.batch import Batch
from asr.model.blocks import DecoderBlock
from asr.model.decoder import Decoded, Decoder, Head
from asr.model.memory import Memory
from asr.model.network import Network
from asr.model.transformer import Transformer

_MARGIN = 2  # encoder frames on each side of a token's CTC spike, which marks about one frame of its sound


class LossTerm(NamedTuple):
    """The trainer minimises the weighted totals per label of the global batch, and shows total / items."""

    total: Tensor
    items: int
    weight: float = 0.0


@dataclass
class ForwardPass:
    network: Network
    batch: Batch
    features: tuple[Tensor, Tensor]  # what the encoder was given, with the bucket's spare rows
    memory: Memory
    progress: float  # the share of the run that is done
    heads: Sequence[Head]
    inputs: "TeacherForcing"
    blank: int = -1  # CTC's, if the model has it
    # A bucket's spare rows and tokens pass through the model and are cut off after it, so that no loss sees them.
    padded_memory: Memory | None = None
    padded_tokens: int = 0
    middle: Memory | None = None  # the output of the encoder's middle layer, if a loss needs it

    @property
    def model(self) -> Transformer:
        """For the objectives that need a decoder."""
        assert isinstance(self.network, Transformer)
        return self.network

    def per_label(self, losses: Tensor, weight: float = 0.0) -> LossTerm:
        """The term for a value [B, U] at each label."""
        return LossTerm((losses * self.batch.is_label).sum(), self.batch.label_count, weight)

    @cached_property
    def decoded(self) -> Decoded:
        return self.decode(self.model.decoder, self.padded_memory or self.memory, self.inputs(self), self.heads)

    def decode(self, decoder: Decoder, memory: Memory, inputs: Tensor, heads: Sequence[Head] = ()) -> Decoded:
        """Runs `inputs` [B, U], or their embeddings, in the bucket's shape. `memory` has the bucket's rows."""
        (rows, tokens), lengths = inputs.shape[:2], self.batch.label_lengths
        spare_rows, spare_tokens = len(memory.frames) - rows, max(self.padded_tokens - tokens, 0)
        if not (spare_rows or spare_tokens):
            return decoder(inputs[:, None], decoder.start(memory, lengths), heads)
        inputs = functional.pad(inputs, (0, 0) * (inputs.dim() - 2) + (0, spare_tokens, 0, spare_rows))
        state = decoder.start(memory, functional.pad(lengths, (0, spare_rows), value=1))
        return Decoded(*(each[:rows, :, :tokens] for each in decoder(inputs[:, None], state, heads)))

    @cached_property
    def scores(self) -> Tensor:
        """The decoder's log-probabilities [B, U, V]."""
        return self.model.decoder.logits(self.decoded.hidden[:, 0]).float().log_softmax(-1)

    @cached_property
    def ctc_scores(self) -> Tensor:
        """[B, T, V], always in fp32."""
        return self.network.ctc_scores(self.memory.output)

    @cached_property
    def spans(self) -> Tensor:
        """[B, U, T]: true on the frames where, by CTC's forced alignment, each label is spoken."""
        batch, frames = self.batch, self.memory.frames
        starts = ctc_forced_align(self.ctc_scores, frames, batch.labels[:, :-1], batch.label_lengths - 1, self.blank)
        spans = token_spans(starts, frames, self.memory.output.shape[1], _MARGIN)
        if not any(cast(DecoderBlock, block).cross_attention.marks_end for block in self.model.decoder.blocks):
            return spans
        # Guided to the closing silence, the stop token would learn to end the text at any long pause.
        labels, places = (torch.arange(size, device=frames.device) for size in spans.shape[1:])
        is_stop, is_last = labels == batch.label_lengths[:, None] - 1, places == frames[:, None] - 1
        return torch.where(is_stop[:, :, None], is_last[:, None], spans)

    @property
    def off_diagonal(self) -> Tensor:
        """[B, U, T]: how far through its transcript each label is, less how far through its audio each frame is."""
        labels = torch.arange(self.batch.labels.shape[1], device=self.memory.frames.device)
        frames = torch.arange(self.memory.output.shape[1], device=labels.device)
        through_text, through_audio = labels / self.batch.label_lengths[:, None], frames / self.memory.frames[:, None]
        return through_text[:, :, None] - through_audio[:, None]


def first_rows(memory: Memory, rows: int) -> Memory:
    if rows == len(memory.frames):
        return memory
    output, key_bias, frames, *views = (
        x[:rows] for x in (memory.output, memory.key_bias, memory.frames, *memory.views)
    )
    return replace(memory, output=output, key_bias=key_bias, frames=frames, views=tuple(views))


class TeacherForcing:
    """Decides what the decoder is fed: tokens [B, U] or their embeddings. This one is teacher forcing."""

    def __call__(self, forward: ForwardPass) -> Tensor:
        return forward.batch.inputs


class Objective:
    heads: Sequence[Head] = ()  # whose attention it needs

    def __call__(self, forward: ForwardPass) -> dict[str, LossTerm]:
        raise NotImplementedError
