"""The loop of a search: step the decoder, score, let the strategy choose, and keep the history.

Each unfinished clip has a row of K beams. After pruning, only some of them hold a hypothesis.
Shapes: B rows, K beams, N hypotheses, U tokens, V vocabulary, T frames.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from asr.model.memory import Memory
from asr.search.incremental import IncrementalDecoder
from asr.search.scorers import Scorer, Step
from asr.search.strategy import Beams, Choice, Ending, Rows, Strategy
from asr.search.timed import NBest
from asr.yield_points import yield_point


@dataclass(frozen=True)
class Hypothesis:
    tokens: list[int]  # without the prompt and the stop token
    scores: list[float]  # one for each token and one for the stop token, without any scorer's bias
    attention: Tensor  # [U + 1, T]: the alignment heads' mean, as each of those was predicted
    is_truncated: bool  # it reached its limit of tokens
    search_score: float = 0.0  # what a beam ranks it by: its mean score per token, with every scorer's bias
    n_best: NBest = ()

    @property
    def mean_score(self) -> float:
        return sum(self.scores) / len(self.scores)


class Branches(NamedTuple):
    """What one step chose for the beams of one clip, as in `Choice`."""

    parents: Sequence[float]
    tokens: Sequence[float]
    scores: Sequence[float]


class Path(NamedTuple):
    tokens: list[int]
    scores: list[float]
    beams: list[int]  # the beam that predicted each token, and the stop token


def backtrace(endings: Iterable[Sequence[float]], history: Sequence[Branches]) -> Iterator[Path]:
    """A clip's finished hypotheses, from its row of `Beams.endings` and what each step chose for it."""
    for ending in (Ending(*ending) for ending in endings if ending[0] > -torch.inf):
        tokens, scores, beams = [], [ending.score], [int(ending.beam)]
        for branches in reversed(history[: int(ending.step)]):
            tokens.append(int(branches.tokens[beams[-1]]))
            scores.append(branches.scores[beams[-1]])
            beams.append(int(branches.parents[beams[-1]]))
        yield Path(tokens[::-1], scores[::-1], beams[::-1])


class Search(ABC):
    """A batch of clips to decode. Its kinds differ only in how they lay out the hypotheses."""

    def __init__(
        self,
        decoder: IncrementalDecoder,
        memory: Memory,
        prompts: Tensor,
        stop: int,
        limits: Sequence[int],
        scorers: Sequence[Scorer] = (),
    ) -> None:
        """`prompts` is [B, U]. Clip b may have `limits[b]` tokens before its stop token."""
        self._decoder, self._memory, self._prompts, self._stop = decoder, memory, prompts, stop
        self._limits, self._scorers = [max(0, limit) for limit in limits], scorers
        for scorer in scorers:
            scorer.start(memory)

    @abstractmethod
    def run(self, strategy: Strategy) -> list[list[Hypothesis]]:
        """Once. Each clip's finished hypotheses, the best first."""

    def _scores(self, step: Step) -> Tensor:
        scores = self._decoder.log_probabilities(step.hidden)
        for scorer in self._scorers:
            scores = scorer.score(scores, step)
        return scores

    def _hypothesis(self, clip: int, path: Path, attention: Tensor) -> Hypothesis:
        scores = path.scores
        for scorer in self._scorers:
            scores = scorer.unbiased_scores(path.tokens, scores)
        is_truncated = len(path.tokens) >= self._limits[clip]
        return Hypothesis(path.tokens, scores, attention, is_truncated, sum(path.scores) / len(path.scores))


class SearchState(Search):
    """Computes nothing that is not needed: finished clips leave the batch, and only live beams are scored.

    So its shapes change, and it reads the choice back, at every step.
    """

    def run(self, strategy: Strategy) -> list[list[Hypothesis]]:
        device, frames = self._prompts.device, self._memory.frames.tolist()
        beams, limits = strategy.start(self._limits, device), self._prompts.new_tensor(self._limits)
        self._size, self._clips = strategy.beam_size, torch.arange(len(frames), device=device)  # [B]
        self._tokens = self._prompts[:, None]  # [B, beams up to the last live one, U]
        self._rows, self._beams = self._clips, torch.zeros_like(self._clips)  # [N]
        histories = [list[Branches]() for _ in frames]
        attention = [list[Tensor]() for _ in frames]  # for each clip and step, [its live beams, T]
        results = [list[Hypothesis]() for _ in frames]
        for length in range(max(self._limits) + 1):
            step, lengths = self._step(), torch.full_like(self._clips, length)
            rows = Rows(self._clips, lengths, lengths >= limits[self._clips], self._by_beam)
            beams, choice = strategy.select(beams, self._scores(step), self._stop, rows)
            counts = self._rows.bincount()
            done, weights = choice.is_done.tolist(), step.attention.split(counts.tolist())
            # With no finite score the choice is arbitrary, and may name a beam that is empty.
            choice = choice._replace(parents=torch.minimum(choice.parents, counts[:, None] - 1))
            branches = list(map(Branches, choice.parents.tolist(), choice.tokens.tolist(), choice.scores.tolist()))
            for row, clip in enumerate(self._clips.tolist()):
                histories[clip].append(branches[row])
                attention[clip].append(weights[row])
                for path in backtrace(beams.endings[row].tolist(), histories[clip]) if done[row] else ():
                    picked = torch.stack([each[beam] for each, beam in zip(attention[clip], path.beams, strict=False)])
                    results[clip].append(self._hypothesis(clip, path, picked[:, : frames[clip]].cpu()))
            if all(done):
                break
            beams = self._advance(beams, choice, done)
        return results

    def _step(self) -> Step:
        yield_point()
        clips, width = self._clips[self._rows], self._tokens.shape[1]
        hidden, attention = self._decoder.step(self._tokens, self._rows * width + self._beams)
        return Step(hidden, self._memory.by_frame(attention, clips), clips, self._beams, width)

    def _by_beam(self, values: Tensor, fill: float) -> Tensor:
        whole = values.new_full((len(self._clips), self._size, *values.shape[1:]), fill)
        return whole.index_put_((self._rows, self._beams), values)

    def _advance(self, beams: Beams, choice: Choice, done: list[bool]) -> Beams:
        """Drops the rows that are done, and extends the rest."""
        width = int(choice.is_live.sum(1).max())
        parents, tokens, is_live = (x[:, :width] for x in (choice.parents, choice.tokens, choice.is_live))
        origins = self._by_beam(torch.arange(len(self._rows), device=parents.device), 0).gather(1, parents)
        if any(done):
            # Rows from the end fill the holes, so that as few caches as possible move.
            count = done.count(False)
            spare = [row for row in range(count, len(done)) if not done[row]]
            rows = [spare.pop() if done[row] else row for row in range(count)]
            self._decoder.keep_clips(rows)
            kept = parents.new_tensor(rows)
            beams, self._clips = Beams(*(each[kept] for each in beams)), self._clips[kept]
            origins, parents, tokens, is_live = origins[kept], parents[kept], tokens[kept], is_live[kept]
        self._decoder.reorder(parents)
        self._tokens, (self._rows, self._beams) = tokens[..., None], is_live.nonzero(as_tuple=True)
        for scorer in self._scorers:
            scorer.reorder(origins[self._rows, self._beams], tokens[self._rows, self._beams])
        return beams
