"""Scorers adjust the decoder's log-probabilities during a search.

Shapes: N live hypotheses of all clips, V vocabulary, D channels, T frames.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from asr.data.batch import on_device
from asr.model.memory import Memory


class Step(NamedTuple):
    """What the decoder did to predict each hypothesis's next token."""

    hidden: Tensor  # [N, D]
    attention: Tensor  # [N, T], the mean of the alignment heads
    clips: Tensor  # [N], the clip that each hypothesis is for
    beams: Tensor  # [N], and its place in that clip's beam
    beam_size: int


class Scorer:
    """Serves one search at a time.

    On a GPU its steps are replayed as a graph. So `score` and `reorder` must not read a tensor back, and all that
    they carry from step to step belongs in `state`.
    """

    state: tuple[Tensor, ...] = ()  # each [N, ...]

    def start(self, memory: Memory) -> None:
        """A search begins, with one empty hypothesis for each of these clips."""

    def score(self, scores: Tensor, step: Step) -> Tensor:
        """Adjusts the next token's scores [N, V], in place if it likes."""
        raise NotImplementedError

    def reorder(self, parents: Tensor, tokens: Tensor) -> None:
        """New hypothesis n is old hypothesis `parents[n]`, followed by `tokens[n]`."""

    def unbiased_scores(self, tokens: Sequence[int], scores: list[float]) -> list[float]:
        """A finished hypothesis's scores, less whatever this scorer added that is no evidence from the audio."""
        return scores


class SuppressTokens(Scorer):
    """Rules some tokens out everywhere, and some more as the first token."""

    def __init__(self, always: Sequence[int], first: Sequence[int] = ()) -> None:
        self._always, self._first = (torch.tensor([*tokens], dtype=torch.long) for tokens in (always, first))

    def start(self, memory: Memory) -> None:
        self._always, self._first = (on_device(tokens, memory.frames.device) for tokens in (self._always, self._first))
        self.state = (torch.ones_like(memory.frames, dtype=torch.bool),)

    def score(self, scores: Tensor, step: Step) -> Tensor:
        (is_first,) = self.state
        scores.index_copy_(
            1, self._first, scores.index_select(1, self._first).masked_fill_(is_first[:, None], -torch.inf)
        )
        return scores.index_fill_(1, self._always, -torch.inf)

    def reorder(self, parents: Tensor, tokens: Tensor) -> None:
        self.state = (torch.zeros_like(parents, dtype=torch.bool),)
