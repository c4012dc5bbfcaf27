"""Beam search, batched over clips and beams. Shapes: B live clips, K beams, V vocabulary."""

import torch
from torch import Tensor

from asr.search.lattice import Ending, Hypothesis, Lattice

_CHUNK = 128


def beam_search(lattice: Lattice, beam_size: int) -> list[Hypothesis]:
    """For each clip, the finished hypothesis with the best mean score per token."""
    best: dict[int, tuple[float, Ending]] = {}
    totals: Tensor | None = None  # [B, K]
    while lattice.clips:
        scores = lattice.next_scores()
        stop_scores = scores[..., lattice.stop].clone()
        scores[..., lattice.stop] = -torch.inf  # a finished hypothesis takes no live slot
        before = torch.zeros_like(stop_scores) if totals is None else totals
        top_scores, top_tokens = top(scores, beam_size)
        candidates = (before[..., None] + top_scores).flatten(1)
        totals, places = candidates.topk(min(beam_size, candidates.shape[1]))

        # Stopping counts only where it would have earned a place in the beam.
        stopped = before + stop_scores
        stopped, stopped_beams = stopped.masked_fill(stopped < totals[:, -1:], -torch.inf).max(1)
        own = stop_scores.gather(1, stopped_beams[:, None])[:, 0]
        summary = torch.stack([stopped, stopped_beams, own, totals[:, 0]], dim=1).tolist()
        length, done = lattice.length + 1, []
        for row, (clip, (total, beam, own_score, leader)) in enumerate(zip(lattice.clips, summary, strict=True)):
            if clip not in best or total / length > best[clip][0]:
                best[clip] = total / length, Ending(lattice.length, row, int(beam), own_score)
            # Done once the leader could not catch up even if its next `beam_size` tokens were certain.
            done.append(lattice.is_at_limit(row) or best[clip][0] >= leader / (length + beam_size))

        tokens, token_scores = top_tokens.flatten(1).gather(1, places), top_scores.flatten(1).gather(1, places)
        totals = totals[lattice.advance(done, places // top_tokens.shape[-1], tokens, token_scores)]
    return [lattice.trace(clip, best[clip][1]) for clip in sorted(best)]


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
