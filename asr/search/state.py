"""The hypotheses of a batch of clips, which beam search and sampling both extend.

Each unfinished clip has a row of K beams. After pruning, only some of them hold a hypothesis.
Shapes: B rows, K beams, N live hypotheses, U tokens, V vocabulary, T frames.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from asr.model.memory import Memory
from asr.search.incremental import IncrementalDecoder
from asr.search.scorers import Scorer, Step


@dataclass(frozen=True)
class Hypothesis:
    tokens: list[int]  # without the prompt and the stop token
    scores: list[float]  # one for each token and one for the stop token, without any scorer's bias
    attention: Tensor  # [U + 1, T]: the mean of the alignment heads, on the audio, as each of those was predicted
    is_truncated: bool  # it reached its limit of tokens

    @property
    def mean_score(self) -> float:
        return sum(self.scores) / len(self.scores)


class Ending(NamedTuple):
    """Where a hypothesis takes the stop token."""

    step: int
    row: int
    beam: int
    score: float  # the stop token's own


class _History(NamedTuple):
    """The hypotheses of one step, each with the token that made it."""

    by_beam: list[list[int]]  # [B, K]: the index of the hypothesis in each
    parents: list[int]
    tokens: list[int]
    scores: list[float]


class SearchState:
    def __init__(
        self,
        decoder: IncrementalDecoder,
        memory: Memory,
        prompts: Tensor,
        stop: int,
        limits: Sequence[int],
        scorers: Sequence[Scorer] = (),
        on_step: Callable[[], None] = lambda: None,
    ) -> None:
        """`prompts` is [B, U]. Clip b may have `limits[b]` tokens before its stop token. `on_step` may raise."""
        self.stop = stop
        self.clips = list(range(len(prompts)))  # the clip in each row
        self._decoder, self._memory, self._scorers, self._on_step = decoder, memory, scorers, on_step
        self._limits, self._frames = limits, memory.frames.tolist()
        self._inputs = prompts[:, None]  # [B, K, U]
        self._live = torch.arange(len(prompts), device=prompts.device)  # [N], counted through B·K
        self._index = self._live[:, None]
        self._history = [_History([[clip] for clip in self.clips], [], [], [])]
        self._attention: list[Tensor] = []  # [N, T] for each step
        for scorer in scorers:
            scorer.start(memory)

    @property
    def length(self) -> int:
        """How many tokens each live hypothesis has."""
        return len(self._history) - 1

    def is_at_limit(self, row: int) -> bool:
        return self.length >= self._limits[self.clips[row]]

    def next_scores(self) -> Tensor:
        """[N, V]. A clip at its limit can only stop."""
        self._on_step()
        beam_size = self._inputs.shape[1]
        rows, beams = self._live // beam_size, self._live % beam_size
        clips = rows.new_tensor(self.clips)[rows]
        hidden, attention = self._decoder.step(self._inputs, self._live)
        step = Step(hidden, self._memory.by_frame(attention, clips), clips, beams, beam_size)
        self._attention.append(step.attention)
        scores = self._decoder.log_probabilities(hidden)
        for scorer in self._scorers:
            scores = scorer.score(scores, step)
        if any(at_limit := [*map(self.is_at_limit, range(len(self.clips)))]):
            must_stop = torch.tensor(at_limit, device=scores.device)[rows]
            stop_scores = torch.where(must_stop, scores[:, self.stop].clamp(min=-1e4), scores[:, self.stop])
            scores.masked_fill_(must_stop[:, None], -torch.inf)[:, self.stop] = stop_scores
        return scores

    def by_beam(self, values: Tensor, fill: float) -> Tensor:
        """A value for each hypothesis [N, ...] as [B, K, ...], with `fill` in the beams that hold none."""
        whole = values.new_full((self._index.numel(), *values.shape[1:]), fill)
        return whole.index_copy_(0, self._live, values).unflatten(0, self._index.shape)

    def advance(
        self, done: Sequence[bool], parents: Tensor, tokens: Tensor, scores: Tensor, is_live: Tensor | None = None
    ) -> list[int]:
        """Extends the beams, all [B, K], and drops the rows that are `done`. Returns the rest in their new order."""
        # Rows from the end fill the holes, so that as few caches as possible move.
        remaining = [row for row, is_done in enumerate(done) if not is_done]
        spare = [row for row in remaining if row >= len(remaining)]
        rows = [spare.pop() if done[row] else row for row in range(len(remaining))]
        self.clips = [self.clips[row] for row in rows]
        if not rows:
            return rows
        origins = self._index.gather(1, parents)
        is_live = torch.ones_like(parents, dtype=torch.bool) if is_live is None else is_live
        if len(rows) < len(done):
            self._decoder.keep_clips(rows)
            kept = parents.new_tensor(rows)
            origins, parents, tokens, scores, is_live = (x[kept] for x in (origins, parents, tokens, scores, is_live))
        self._decoder.reorder(parents)
        self._inputs, self._live = tokens[..., None], is_live.flatten().nonzero()[:, 0]
        self._index = (is_live.flatten().cumsum(0) - 1).view_as(is_live)
        origins, tokens, scores = (x.flatten()[self._live] for x in (origins, tokens, scores))
        for scorer in self._scorers:
            scorer.reorder(origins, tokens)
        self._history.append(_History(self._index.tolist(), origins.tolist(), tokens.tolist(), scores.tolist()))
        return rows

    def backtrace(self, clip: int, ending: Ending) -> Hypothesis:
        index = self._history[ending.step].by_beam[ending.row][ending.beam]
        tokens, scores, attention = [], [ending.score], [self._attention[ending.step][index]]
        for step in range(ending.step, 0, -1):
            history = self._history[step]
            tokens.append(history.tokens[index])
            scores.append(history.scores[index])
            index = history.parents[index]
            attention.append(self._attention[step - 1][index])
        tokens, scores = tokens[::-1], scores[::-1]
        for scorer in self._scorers:
            scores = scorer.unbiased_scores(tokens, scores)
        weights = torch.stack(attention[::-1])[:, : self._frames[clip]].cpu()
        return Hypothesis(tokens, scores, weights, is_truncated=ending.step >= self._limits[clip])
