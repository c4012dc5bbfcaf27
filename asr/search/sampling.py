"""Greedy decoding and temperature sampling: one hypothesis for each clip."""

from collections.abc import Sequence

import torch
from torch import Tensor

from asr.data.batch import on_device
from asr.search.state import Hypothesis, Search
from asr.search.strategy import FORCED_STOP_SCORE, Beams, Choice, Rows, Strategy


def sample(
    search: Search, temperature: float = 0.0, top_k: int = 0, top_p: float = 1.0, seeds: Sequence[int] | None = None
) -> list[Hypothesis]:
    """Greedy at temperature 0. Each clip draws from a generator of its own, so its batch changes nothing."""
    return [found for (found,) in search.run(Sampling(temperature, top_k, top_p, seeds))]


class Sampling(Strategy):
    def __init__(self, temperature: float, top_k: int, top_p: float, seeds: Sequence[int] | None) -> None:
        self._temperature, self._top_k, self._top_p, self._seeds = temperature, top_k, top_p, seeds

    def start(self, limits: Sequence[int], device: torch.device) -> Beams:
        if self._temperature:
            generators = (torch.Generator().manual_seed(seed) for seed in self._seeds or [0] * len(limits))
            draws = [torch.rand(max(0, *limits) + 2, generator=generator) for generator in generators]
            self._draws = on_device(torch.stack(draws), device)  # [clips, steps]
        return super().start(limits, device)

    def select(self, beams: Beams, scores: Tensor, stop: int, rows: Rows) -> tuple[Beams, Choice]:
        if self._temperature:
            cumulative = truncated(scores / self._temperature, self._top_k, self._top_p).cumsum(-1)
            targets = (1 - self._draws[rows.clips, rows.lengths, None]) * cumulative[:, -1:]
            tokens = torch.searchsorted(cumulative, targets).clamp_(max=scores.shape[1] - 1)  # NaN would pass the end
        else:
            tokens = scores.argmax(-1, keepdim=True)
        at_limit = rows.is_at_limit[:, None]
        chosen = scores.gather(1, tokens.masked_fill_(at_limit, stop))
        chosen, zeros = torch.where(at_limit, chosen.clamp(min=FORCED_STOP_SCORE), chosen), torch.zeros_like(chosen)
        endings = torch.stack([zeros, rows.lengths[:, None].float(), zeros, chosen], -1)  # it counts once a row is done
        return beams._replace(endings=endings), Choice(zeros.long(), tokens, chosen, zeros == 0, tokens[:, 0] == stop)


def truncated(logits: Tensor, top_k: int, top_p: float) -> Tensor:
    """Probabilities of the best `top_k` tokens (all, if 0), and among those the fewest that hold `top_p`."""
    if not top_k and top_p >= 1:
        return logits.softmax(-1)
    ranked, order = logits.topk(min(top_k or logits.shape[-1], logits.shape[-1]))
    ranked = ranked.softmax(-1)
    ranked = ranked.masked_fill(ranked.cumsum(-1) - ranked >= top_p, 0.0)
    return torch.zeros_like(logits).scatter_(-1, order, ranked / ranked.sum(-1, keepdim=True))
