"""How a search picks its next tokens, in tensor operations of fixed shape that never wait for the device.

Each unfinished clip has a row of K beams. Shapes: B rows, K beams, N hypotheses, V vocabulary, E endings kept.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

FORCED_STOP_SCORE = -1e4  # the least that the stop token costs at a clip's limit, where nothing else may follow


class Rows(NamedTuple):
    clips: Tensor  # [B]
    lengths: Tensor  # [B], the tokens that each hypothesis of the row has so far
    is_at_limit: Tensor  # [B]
    by_beam: Callable[[Tensor, float], Tensor]  # [N, ...] to [B, K, ...], with a filler where a beam is not scored


class Beams(NamedTuple):
    """All that a strategy carries from step to step. The search moves its rows as clips come and go."""

    totals: Tensor  # [B, K]; -inf where a beam holds no hypothesis
    lineage: Tensor  # [B, K, depth]: the beams that each came through, oldest first
    endings: Tensor  # [B, E, 4], the best first, each with the fields of `Ending`


class Ending(NamedTuple):
    """Where a hypothesis takes the stop token."""

    rank_score: float  # -inf if there is no such hypothesis
    step: float
    beam: float
    score: float  # the stop token's own


class Choice(NamedTuple):
    parents: Tensor  # [B, K], the beam that each goes on from
    tokens: Tensor
    scores: Tensor
    is_live: Tensor  # the live beams come first
    is_done: Tensor  # [B]


class Strategy(ABC):
    beam_size, count, depth = 1, 1, 0

    def start(self, limits: Sequence[int], device: torch.device) -> Beams:
        """A row for each clip, with one empty hypothesis."""
        totals = torch.full((len(limits), self.beam_size), -torch.inf, device=device)
        totals[:, 0] = 0
        lineage = torch.zeros(*totals.shape, self.depth, dtype=torch.long, device=device)
        return Beams(totals, lineage, totals.new_full((len(limits), self.count, len(Ending._fields)), -torch.inf))

    @abstractmethod
    def select(self, beams: Beams, scores: Tensor, stop: int, rows: Rows) -> tuple[Beams, Choice]:
        """From the next token's scores [N, V], which it may change. A clip at its limit can only stop."""
