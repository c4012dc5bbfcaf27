"""Heads that read the encoder's frames in order: the token-and-duration transducer (Xu et al., 2023), and CTC.

At each step a head gives a token or the blank, and says how many frames to move on.
Shapes: N hypotheses, T frames, D encoder channels, C channels of a head's frames, V vocabulary with the blank.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

from asr.schema import Count, Natural

HeadState = tuple[Tensor, ...]  # each [N, ...]


class FrameHead(nn.Module, ABC):
    blank: int
    max_symbols = 1  # tokens at one frame

    @abstractmethod
    def project(self, encoded: Tensor) -> Tensor:
        """[..., D] to [..., C]: all the work that does not depend on the text."""

    @abstractmethod
    def start(self, blanks: Tensor) -> HeadState:
        """For empty hypotheses. `blanks` [N] holds the blank."""

    @abstractmethod
    def step(self, frames: Tensor, state: HeadState) -> tuple[Tensor, Tensor]:
        """From each hypothesis's frame [N, C]: log-probabilities [N, V], and the likeliest duration [N]."""

    @abstractmethod
    def held(self, state: HeadState) -> Tensor | None:
        """The token [N] that would only go on sounding, and so, like the blank, add nothing to the text."""

    @abstractmethod
    def advance(self, state: HeadState, tokens: Tensor) -> HeadState: ...


@dataclass(frozen=True)
class TransducerConfig:
    vocabulary: Count
    blank: Natural
    width: Count
    layers: Count
    activation: Literal["relu", "gelu", "silu"]
    durations: tuple[Natural, ...]  # in frames
    max_symbols: Count


class LstmCell(nn.Module):
    """Of linear layers, which a back end can swap; it cannot reach into torch's own cell."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.input, self.recurrent = nn.Linear(width, 4 * width), nn.Linear(width, 4 * width)

    def forward(self, x: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        gates = self.input(x) + self.recurrent(hidden)
        write, forget, _, read = gates.sigmoid().chunk(4, -1)
        cell = torch.addcmul(forget * cell, write, gates.chunk(4, -1)[2].tanh())
        return read * cell.tanh(), cell


class Transducer(FrameHead):
    """Its state is the prediction network's output, and then each layer's hidden state and cell."""

    durations: Tensor

    def __init__(self, encoder_width: int, config: TransducerConfig) -> None:
        super().__init__()
        self.config, self.blank, self.max_symbols = config, config.blank, config.max_symbols
        self.embedding = nn.Embedding(config.vocabulary, config.width)
        self.cells = nn.ModuleList(LstmCell(config.width) for _ in range(config.layers))
        self.from_text, self.from_audio = nn.Linear(config.width, config.width), nn.Linear(encoder_width, config.width)
        self.activation = getattr(functional, config.activation)
        self.output = nn.Linear(config.width, config.vocabulary + len(config.durations))
        self.register_buffer("durations", torch.tensor(config.durations), persistent=False)

    def project(self, encoded: Tensor) -> Tensor:
        return self.from_audio(encoded)

    def start(self, blanks: Tensor) -> HeadState:
        zeros = torch.zeros(len(blanks), self.config.width, device=blanks.device)
        return self.predict((zeros,) * (1 + 2 * len(self.cells)), blanks)

    def predict(self, state: HeadState, tokens: Tensor) -> HeadState:
        x, carried = self.embedding(tokens), []
        for layer, hidden, cell in zip(self.cells, state[1::2], state[2::2], strict=True):
            x, cell = layer(x, hidden, cell)
            carried += [x, cell]
        return self.from_text(x), *carried

    def joint(self, frames: Tensor, predictions: Tensor) -> tuple[Tensor, Tensor]:
        """Log-probabilities of the tokens, and logits of the durations."""
        logits = self.output(self.activation(frames + predictions)).float()
        return logits[..., : self.config.vocabulary].log_softmax(-1), logits[..., self.config.vocabulary :]

    def step(self, frames: Tensor, state: HeadState) -> tuple[Tensor, Tensor]:
        scores, durations = self.joint(frames, state[0])
        return scores, self.durations[durations.argmax(-1)]

    def held(self, state: HeadState) -> None:
        return None

    def advance(self, state: HeadState, tokens: Tensor) -> HeadState:
        is_blank = (tokens == self.blank)[:, None]
        pairs = zip(state, self.predict(state, tokens), strict=True)
        return tuple(torch.where(is_blank, old, new) for old, new in pairs)


class CtcHead(FrameHead):
    """Its state is the last frame's token."""

    def __init__(self, encoder_width: int, vocabulary: int, blank: int) -> None:
        super().__init__()
        self.output, self.blank = nn.Linear(encoder_width, vocabulary), blank

    def project(self, encoded: Tensor) -> Tensor:
        return self.output(encoded).float().log_softmax(-1)

    def start(self, blanks: Tensor) -> HeadState:
        return (blanks,)

    def step(self, frames: Tensor, state: HeadState) -> tuple[Tensor, Tensor]:
        return frames, torch.ones_like(state[0])

    def held(self, state: HeadState) -> Tensor:
        return state[0]

    def advance(self, state: HeadState, tokens: Tensor) -> HeadState:
        return (tokens,)
