"""Beam search, batched over clips and beams. Shapes: B live clips, K beams, V vocabulary."""

from dataclasses import dataclass

import torch
from torch import Tensor

from asr.search.state import Ending, Hypothesis, SearchState

_CHUNK = 128


@dataclass(frozen=True)
class PruningConfig:
    margin: float = 2.5  # nats behind the best hypothesis; a well-calibrated model seldom makes up more
    # Tokens since a hypothesis parted from the best one. These settle a doubtful token, and after them a rival only
    # repeats the best one, at the same cost.
    depth: int = 4


class Pruner:
    """Narrows each clip's beam to the hypotheses that may still win."""

    def __init__(self, config: PruningConfig) -> None:
        self.margin, self._depth = config.margin, config.depth
        self._lineage: Tensor | None = None  # [B, K, depth]: the beams that each came through, oldest first

    def select(self, totals: Tensor, parents: Tensor) -> tuple[Tensor, Tensor]:
        """Of the ranked candidates [B, K], the places that go on, padded with the best one's; and which are live."""
        lineage = parents.new_zeros(len(parents), 1, self._depth) if self._lineage is None else self._lineage
        lineage = lineage[torch.arange(len(parents), device=parents.device)[:, None], parents]
        is_kept = (totals >= totals[:, :1] - self.margin) & (lineage[..., 0] == lineage[:, :1, 0])
        is_kept[:, 0] = True  # even if its score is NaN
        places = is_kept.int().argsort(dim=1, descending=True, stable=True)[:, : int(is_kept.sum(1).max())]
        is_live = is_kept.gather(1, places)
        places = places * is_live
        self._lineage = torch.cat([lineage[..., 1:].take_along_dim(places[..., None], 1), places[..., None]], -1)
        return places, is_live

    def keep(self, rows: list[int]) -> None:
        self._lineage = None if self._lineage is None else self._lineage[rows]


def beam_search(state: SearchState, beam_size: int, pruning: PruningConfig | None = None) -> list[Hypothesis]:
    return [found[0] for found in n_best(state, beam_size, 1, pruning)]


def n_best(
    state: SearchState, beam_size: int, count: int, pruning: PruningConfig | None = None
) -> list[list[Hypothesis]]:
    """For each clip, up to `count` finished hypotheses, in order of their mean score per token."""
    finished: list[list[tuple[float, Ending]]] = [[] for _ in state.clips]
    totals: Tensor | None = None  # [B, K]
    pruner = Pruner(pruning) if pruning else None
    while state.clips:
        stop_scores, top_scores, top_tokens = _choices(state, beam_size)
        before = torch.zeros_like(stop_scores) if totals is None else totals
        candidates = (before[..., None] + top_scores).flatten(1)
        totals, places = candidates.topk(min(beam_size, candidates.shape[1]))

        # Stopping counts only where it would have earned a place in the beam.
        stopped = before + stop_scores
        threshold = totals[:, -1:].clamp(min=totals[:, :1] - pruning.margin) if pruning else totals[:, -1:]
        stopped = stopped.masked_fill(stopped < threshold, -torch.inf)
        length, done = state.length + 1, []
        rows = zip(state.clips, stopped.tolist(), stop_scores.tolist(), totals[:, 0].tolist(), strict=True)
        for row, (clip, sums, own_scores, leader) in enumerate(rows):
            for beam, (total, own_score) in enumerate(zip(sums, own_scores, strict=True)):
                if total > -torch.inf or (beam == 0 and state.is_at_limit(row)):
                    finished[clip].append((total / length, Ending(state.length, row, beam, own_score)))
            best = finished[clip] = sorted(finished[clip], reverse=True)[:count]
            # Done once the leader could not catch up even if its next `beam_size` tokens were certain.
            is_settled = len(best) == count and best[-1][0] >= leader / (length + beam_size)
            done.append(is_settled or state.is_at_limit(row))

        is_live = None
        if pruner:
            kept, is_live = pruner.select(totals, places // top_tokens.shape[-1])
            totals, places = totals.gather(1, kept).masked_fill(~is_live, -torch.inf), places.gather(1, kept)
        tokens, token_scores = top_tokens.flatten(1).gather(1, places), top_scores.flatten(1).gather(1, places)
        remaining = state.advance(done, places // top_tokens.shape[-1], tokens, token_scores, is_live)
        totals = totals[remaining]
        if pruner:
            pruner.keep(remaining)
    return [[state.backtrace(clip, ending) for _, ending in best] for clip, best in enumerate(finished)]


def _choices(state: SearchState, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """Each beam's score for stopping [B, K], and the scores and tokens of its best continuations [B, K, count]."""
    scores = state.next_scores()
    stop_scores = scores[:, state.stop].clone()
    scores[:, state.stop] = -torch.inf  # a finished hypothesis takes no live slot
    top_scores, top_tokens = top(scores, count)
    return state.by_beam(stop_scores, -torch.inf), state.by_beam(top_scores, -torch.inf), state.by_beam(top_tokens, 0)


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
