"""Scorers adjust the decoder's log-probabilities during a search.

Shapes: N live hypotheses of all clips, V vocabulary, D channels, T frames.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from asr.model.memory import Memory


class Step(NamedTuple):
    """What the decoder did to predict each hypothesis's next token."""

    hidden: Tensor  # [N, D]
    attention: Tensor  # [N, T], the mean of the alignment heads
    clips: Tensor  # [N], the clip that each hypothesis is for
    beams: Tensor  # [N], and its place in that clip's beam
    beam_size: int


class Scorer:
    """Serves one search at a time."""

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
        self._always, self._first = always, first

    def start(self, memory: Memory) -> None:
        self._later = torch.tensor([*self._always], dtype=torch.long, device=memory.output.device)
        self._now = self._later.new_tensor([*self._always, *self._first])

    def score(self, scores: Tensor, step: Step) -> Tensor:
        return scores.index_fill_(-1, self._now, -torch.inf)

    def reorder(self, parents: Tensor, tokens: Tensor) -> None:
        self._now = self._later
