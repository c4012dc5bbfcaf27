"""Greedy decoding and temperature sampling: one hypothesis for each clip."""

from collections.abc import Sequence

import torch
from torch import Tensor

from asr.search.state import Ending, Hypothesis, SearchState


def sample(
    state: SearchState, temperature: float = 0.0, top_k: int = 0, top_p: float = 1.0, seeds: Sequence[int] | None = None
) -> list[Hypothesis]:
    """Greedy at temperature 0. Each clip draws from a generator of its own, so its batch changes nothing."""
    generators = [torch.Generator().manual_seed(seed) for seed in seeds or [0] * len(state.clips)]
    endings = {}
    while state.clips:
        scores = state.next_scores()  # [B, V]
        if temperature:
            draws = torch.cat([torch.rand(1, 1, generator=generators[clip]) for clip in state.clips])
            cumulative = truncated(scores / temperature, top_k, top_p).cumsum(-1)
            tokens = torch.searchsorted(cumulative, (1 - draws.to(scores.device)) * cumulative[:, -1:])
        else:
            tokens = scores.argmax(-1, keepdim=True)
        chosen = scores.gather(1, tokens)
        done = [token == state.stop or state.is_at_limit(row) for row, token in enumerate(tokens[:, 0].tolist())]
        for row, clip in enumerate(state.clips):
            if done[row]:
                endings[clip] = Ending(state.length, row, 0, float(chosen[row]))
        state.advance(done, torch.zeros_like(tokens), tokens, chosen)
    return [state.backtrace(clip, endings[clip]) for clip in sorted(endings)]


def truncated(logits: Tensor, top_k: int, top_p: float) -> Tensor:
    """Probabilities of the best `top_k` tokens (all, if 0), and among those the fewest that hold `top_p`."""
    if not top_k and top_p >= 1:
        return logits.softmax(-1)
    ranked, order = logits.topk(min(top_k or logits.shape[-1], logits.shape[-1]))
    ranked = ranked.softmax(-1)
    ranked = ranked.masked_fill(ranked.cumsum(-1) - ranked >= top_p, 0.0)
    return torch.zeros_like(logits).scatter_(-1, order, ranked / ranked.sum(-1, keepdim=True))
