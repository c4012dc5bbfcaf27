"""Beam search for a head that reads frames in order. With one beam it is greedy decoding.

Each hypothesis stands at a frame. Only a clip's rearmost ones take a step, so that all have heard about the same
audio. A step takes the likeliest duration, at no cost, as if the durations were summed over. Shapes are fixed, and the
device is waited for only now and then.

Shapes: B clips, K beams, N = B·K hypotheses, T frames, V vocabulary, S steps.
"""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from asr.errors import Overflow
from asr.model.memory import Memory
from asr.model.transducer import FrameHead, HeadState
from asr.search.beam import top
from asr.search.scorers import Scorer, Step
from asr.search.timed import NBest
from asr.yield_points import yield_point

_STEPS_BETWEEN_WAITS = 8
_HASH_FACTOR = 1_000_003  # a prime above any vocabulary; the hash of a text wraps at 64 bits


class FramePath(NamedTuple):
    tokens: list[int]
    scores: list[float]
    frames: list[int]  # at which each token was given. Its duration only says where the next one is, so it is not kept.
    n_best: NBest = ()


class TransducerSearch:
    """Scorers see only the tokens that add to the text, and the blank stands for their stop token."""

    def __init__(self, head: FrameHead, memory: Memory, beam_size: int, scorers: Sequence[Scorer] = ()) -> None:
        """The `memory` holds the head's projected frames."""
        self._head, self._memory, self._size, self._scorers = head, memory, beam_size, scorers
        count, device = len(memory.frames), memory.frames.device
        rows = torch.arange(count * beam_size, device=device)
        self._rows, self._clips, self._beams = rows, rows // beam_size, rows % beam_size  # [N], as are the rest
        self._ends, self._blanks = memory.frames[self._clips], torch.full_like(rows, head.blank)
        self._totals = torch.where(self._beams == 0, 0.0, -torch.inf)
        self._frames, self._symbols, self._hashes = (torch.zeros_like(rows) for _ in range(3))
        self._state = head.start(self._blanks)
        for scorer in scorers:
            scorer.start(memory)
            scorer.state = tuple(each[self._clips] for each in scorer.state)

    def resume(self, state: HeadState, earlier: Sequence[int]) -> None:
        """Each clip goes on from its row of the head's `state`. The scorers are told of the `earlier` tokens."""
        self._state = tuple(each[self._clips] for each in state)
        for scorer, token in product(self._scorers, earlier):
            scorer.reorder(self._rows, torch.full_like(self._rows, token))

    def run(self, others: int = 0) -> list[FramePath]:
        """Once. The best hypothesis of each clip, with up to so many `others` as its n-best list."""
        history = list[Tensor]()
        while not history or self._is_open().any():
            yield_point()
            history += [self._step() for _ in range(1 if self._rows.is_cpu else _STEPS_BETWEEN_WAITS)]
        stops = self._scored(torch.zeros_like(self._head.step(self._current(), self._state)[0]))[:, self._head.blank]
        totals, places = (self._totals + stops).view(-1, self._size).sort(descending=True, stable=True)
        steps, results = torch.stack(history).cpu().numpy(), []  # [S, 4, N]
        if np.isnan(steps[:, 2]).any():
            raise Overflow
        rows = places + self._rows[:: self._size, None]
        ranks = torch.stack([rows, totals[:, :1] - totals], 2)[:, : 1 + others]  # one copy to the host
        for (best, _), *rest in ranks.tolist():
            n_best = [(self._backtrace(steps, int(row)).tokens, behind) for row, behind in rest if behind < np.inf]
            results.append(self._backtrace(steps, int(best))._replace(n_best=n_best))
        return results

    def _is_open(self) -> Tensor:
        return (self._frames < self._ends) & (self._totals > -torch.inf)

    def _current(self) -> Tensor:
        return self._memory.output[self._clips, self._frames.clamp(max=self._memory.output.shape[1] - 1)]

    def _scored(self, scores: Tensor) -> Tensor:
        for scorer in self._scorers:
            scores = scorer.score(scores, Step(scores[:, :0], scores[:, :0], self._clips, self._beams, self._size))
        return scores

    def _step(self) -> Tensor:
        """Returns each new hypothesis's parent, its token or else the blank, and that one's score and frame."""
        head, is_moving = self._head, self._is_open()
        if self._size > 1:
            frames = self._frames.masked_fill(~is_moving, 2**30).view(-1, self._size)
            is_moving &= (frames == frames.amin(1, keepdim=True)).flatten()
        scores, durations = head.step(self._current(), self._state)
        held = head.held(self._state)
        silent = self._blanks[:, None] if held is None else torch.stack([self._blanks, held], 1)
        biased = self._scored(scores.clone()).scatter_(1, silent, scores.gather(1, silent)) if self._scorers else scores
        parents, tokens = self._select(biased, is_moving, silent[:, -1])

        is_moving, durations, silent = is_moving[parents], durations[parents], silent[parents]
        is_emitted, frames = (tokens[:, None] != silent).all(1), self._frames[parents]
        symbols = self._symbols[parents] + is_moving
        moves = torch.maximum(durations, ~is_emitted | (symbols >= head.max_symbols)) * is_moving
        self._frames, self._symbols = frames + moves, symbols * (moves == 0)
        self._state = head.advance(tuple(each[parents] for each in self._state), tokens)
        for scorer in self._scorers:
            before = [each[parents] for each in scorer.state]
            scorer.reorder(parents, tokens)
            scorer.state = tuple(_where(is_emitted, new, old) for new, old in zip(scorer.state, before, strict=True))
        if self._size > 1:
            self._hashes = torch.where(
                is_emitted, self._hashes[parents] * _HASH_FACTOR + tokens + 1, self._hashes[parents]
            )
            self._merge()
        return torch.stack([parents, tokens.where(is_emitted, self._blanks), scores[parents, tokens], frames])

    def _select(self, scores: Tensor, is_moving: Tensor, resting: Tensor) -> tuple[Tensor, Tensor]:
        """Parents and tokens. A hypothesis that waits is its own only child, with the `resting` token."""
        if self._size == 1:
            return self._rows, scores.argmax(1).where(is_moving, resting)
        gains, tokens = top(scores, self._size)
        is_first = torch.arange(gains.shape[1], device=gains.device) == 0
        gains = gains.where(is_moving[:, None], torch.where(is_first, 0.0, -torch.inf))
        totals, places = (self._totals[:, None] + gains).view(-1, self._size * gains.shape[1]).topk(self._size)
        parents, places = (
            self._clips * self._size + places.flatten() // gains.shape[1],
            places.flatten() % gains.shape[1],
        )
        self._totals = totals.flatten()
        return parents, tokens[parents, places].where(is_moving[parents], resting[parents])

    def _merge(self) -> None:
        """Paths with one text and one future are one hypothesis, which keeps the times of the likeliest."""
        held = self._head.held(self._state)
        keys = [self._hashes, self._frames.minimum(self._ends)]
        keys += [] if held is None else [held * (self._frames < self._ends)]
        by_clip = torch.stack(keys, 1).view(-1, self._size, len(keys))
        is_same = (by_clip[:, :, None] == by_clip[:, None]).all(3)  # [B, K, K]
        sums = self._totals.view(-1, 1, self._size).where(is_same, -torch.inf).logsumexp(2)
        self._totals = sums.masked_fill(is_same.tril(-1).any(2), -torch.inf).flatten()

    def _backtrace(self, steps: np.ndarray, row: int) -> FramePath:
        tokens, scores, frames = [], [], []
        for step in steps[::-1]:
            parent, token, score, frame = step[:, row].tolist()
            if token != self._head.blank:
                tokens.append(int(token))
                scores.append(score)
                frames.append(int(frame))
            row = int(parent)
        return FramePath(tokens[::-1], scores[::-1], frames[::-1])


def _where(rows: Tensor, chosen: Tensor, other: Tensor) -> Tensor:
    return torch.where(rows.view(-1, *[1] * (chosen.dim() - 1)), chosen, other)
