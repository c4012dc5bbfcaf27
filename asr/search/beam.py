"""Beam search, batched over clips and beams. Shapes: B rows, K beams, N hypotheses, V vocabulary."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from asr.search.state import Hypothesis, Search
from asr.search.strategy import FORCED_STOP_SCORE, Beams, Choice, Rows, Strategy

_CHUNK = 128


@dataclass(frozen=True)
class PruningConfig:
    margin: float = 2.5  # nats behind the best hypothesis; a well-calibrated model seldom makes up more
    # Tokens since a hypothesis parted from the best one. These settle a doubtful token, and after them a rival only
    # repeats the best one, at the same cost.
    depth: int = 4


def beam_search(
    search: Search, beam_size: int, pruning: PruningConfig | None = None, others: int = 0
) -> list[Hypothesis]:
    """Each clip's best hypothesis, with up to so many `others` as its n-best list."""

    def with_n_best(best: Hypothesis, *rest: Hypothesis) -> Hypothesis:
        gaps = [(each.tokens, max(0.0, best.search_score - each.search_score) * len(best.scores)) for each in rest]
        return replace(best, n_best=gaps)

    return [with_n_best(*found) for found in n_best(search, beam_size, 1 + others, pruning)]


def n_best(search: Search, beam_size: int, count: int, pruning: PruningConfig | None = None) -> list[list[Hypothesis]]:
    """For each clip, up to `count` finished hypotheses, in order of their mean score per token."""
    return search.run(BeamSearch(beam_size, count, pruning))


class BeamSearch(Strategy):
    def __init__(self, beam_size: int, count: int, pruning: PruningConfig | None) -> None:
        self.beam_size, self.count, self.depth = beam_size, count, pruning.depth if pruning else 0
        self._pruning = pruning

    def select(self, beams: Beams, scores: Tensor, stop: int, rows: Rows) -> tuple[Beams, Choice]:
        at_limit = rows.is_at_limit[:, None]
        stop_scores = rows.by_beam(scores[:, stop], -torch.inf)
        stop_scores = torch.where(at_limit, stop_scores.clamp(min=FORCED_STOP_SCORE), stop_scores)
        scores[:, stop] = -torch.inf  # a finished hypothesis takes no live beam
        top_scores, top_tokens = top(scores, self.beam_size)
        top_scores, top_tokens = rows.by_beam(top_scores, -torch.inf), rows.by_beam(top_tokens, 0)  # [B, K, K]
        candidates = (beams.totals[..., None] + top_scores).flatten(1).masked_fill_(at_limit, -torch.inf)
        totals, places = candidates.topk(self.beam_size)

        endings = self._endings(beams, totals, stop_scores, rows)
        # Done once the best live hypothesis could not catch up even if its next `beam_size` tokens were certain.
        last = endings[:, -1, 0]
        is_settled = (last > -torch.inf) & (last >= totals[:, 0] / (rows.lengths + 1 + self.beam_size))

        parents, lineage = places // top_tokens.shape[-1], beams.lineage
        if self._pruning:
            kept, is_live, lineage = prune(totals, parents, lineage, self._pruning.margin)
        else:
            is_live = totals > -torch.inf
            is_live[:, 0] = True  # even if its score is NaN
            kept = torch.arange(self.beam_size, device=totals.device) * is_live
        totals, places = totals.gather(1, kept).masked_fill_(~is_live, -torch.inf), places.gather(1, kept)
        tokens, token_scores = top_tokens.flatten(1).gather(1, places), top_scores.flatten(1).gather(1, places)
        choice = Choice(parents.gather(1, kept), tokens, token_scores, is_live, is_settled | rows.is_at_limit)
        return Beams(totals, lineage, endings), choice

    def _endings(self, beams: Beams, totals: Tensor, stop_scores: Tensor, rows: Rows) -> Tensor:
        """The best so far. Stopping counts only where it would have earned a place in the beam."""
        threshold = totals[:, -1:].clamp(min=totals[:, :1] - self._pruning.margin) if self._pruning else totals[:, -1:]
        stopped, steps = beams.totals + stop_scores, rows.lengths[:, None].expand_as(totals)
        means = (stopped / (steps + 1)).masked_fill_((stopped < threshold) | stopped.isnan(), -torch.inf)
        means[:, 0] = torch.where(rows.is_at_limit, means[:, 0].nan_to_num(), means[:, 0])  # so that every clip has one
        places = torch.arange(self.beam_size, device=totals.device).expand_as(totals)
        endings = torch.cat([beams.endings, torch.stack([means, steps.float(), places.float(), stop_scores], -1)], 1)
        return endings.take_along_dim(endings[..., 0].topk(self.count).indices[..., None], 1)


def prune(totals: Tensor, parents: Tensor, lineage: Tensor, margin: float) -> tuple[Tensor, Tensor, Tensor]:
    """Of the ranked candidates [B, K]: the places that go on, padded with the best; which are live; their lineage."""
    lineage = lineage.take_along_dim(parents[..., None], 1)
    is_kept = (totals >= totals[:, :1] - margin) & (lineage[..., 0] == lineage[:, :1, 0])
    is_kept[:, 0] = True  # even if its score is NaN
    places = is_kept.int().argsort(dim=1, descending=True, stable=True)
    is_live = is_kept.gather(1, places)
    places = places * is_live
    return places, is_live, torch.cat([lineage[..., 1:].take_along_dim(places[..., None], 1), places[..., None]], -1)


def top(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """`topk` on the last axis. Maxima of chunks are far cheaper, and the winners lie in the best `count` chunks."""
    size = scores.shape[-1]
    whole = size - size % _CHUNK
    if whole < 4 * count * _CHUNK:
        return tuple(scores.topk(min(count, size)))  # type: ignore[return-value]
    chunks = scores[..., :whole].unflatten(-1, (-1, _CHUNK)).amax(-1).topk(count).indices
    members = (chunks[..., None] * _CHUNK + torch.arange(_CHUNK, device=scores.device)).flatten(-2)
    remainder = torch.arange(whole, size, device=scores.device).expand(*scores.shape[:-1], -1)
    shortlist = torch.cat([members, remainder], dim=-1)
    values, places = scores.gather(-1, shortlist).topk(count)
    return values, shortlist.gather(-1, places)
