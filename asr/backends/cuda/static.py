"""A search whose step has fixed shapes and fixed addresses, and never waits for the device, so that it can be replayed.

The host looks in every few steps, takes out the clips that have finished, and gives their rows to clips that wait.
Shapes: C clips, B rows, K beams, L steps, T frames.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from asr.backends.cuda.caches import StaticDecoder
from asr.data.batch import on_device
from asr.search.scorers import Step
from asr.search.state import Branches, Hypothesis, Path, Search, backtrace
from asr.search.strategy import Beams, Rows, Strategy
from asr.yield_points import yield_point

# Given a step that changes its tensors in place, returns something that does the same each time that it is called.
Replayer = Callable[[Callable[[], None]], Callable[[], None]]


@dataclass(frozen=True)
class StaticConfig:
    """Reasoned, and not yet tuned on a GPU."""

    max_rows: int = 96  # clips at once; with few, a step costs its kernels' latency whatever they compute
    poll_every: int = 12  # steps; a poll drains the device, and until the next one a finished row is idle
    first_bucket: int = 32  # steps; each further one doubles, so at most half of what attention reads is unused


class StaticSearch(Search):
    _decoder: StaticDecoder

    def __init__(
        self, *given: Any, replayer: Replayer = lambda step: step, config: StaticConfig = StaticConfig()
    ) -> None:
        super().__init__(*given)
        self._replayer, self._config = replayer, config

    def run(self, strategy: Strategy) -> list[list[Hypothesis]]:
        self._allocate(strategy)
        waiting, free = deque(range(len(self._limits))), list(range(len(self._lengths)))
        active: dict[int, tuple[int, int]] = {}  # for each row, its clip and the step at which that went in
        steps: dict[int, Callable[[], None]] = {}  # by bucket
        finished: list[tuple[int, Path, Tensor]] = []
        clock = 0
        while waiting or active:
            if admitted := {row: (waiting.popleft(), clock) for row in free[: len(waiting)]}:
                self._admit(list(admitted), [clip for clip, _ in admitted.values()])
                active |= admitted
            for _ in range(self._config.poll_every):
                # The longest that an unfinished row can be is known without asking the device.
                lengths = [clock - began for clip, began in active.values() if clock - began <= self._limits[clip]]
                if not lengths:
                    break
                yield_point()
                if (bucket := self._bucket(max(lengths))) not in steps:
                    steps[bucket] = self._replayer(partial(self._step, strategy, bucket))
                steps[bucket]()
                clock += 1
            oldest = min(began for _, began in active.values())
            free = self._collect({row: clip for row, (clip, _) in active.items()}, clock - oldest, finished)
            active = {row: each for row, each in active.items() if row not in free}
        return self._results(finished)

    def _allocate(self, strategy: Strategy) -> None:
        rows, size = min(len(self._limits), self._config.max_rows), strategy.beam_size
        self._steps = max(self._limits) + 2  # the stop token's, and one that a finished row goes on writing to
        self._decoder.allocate(self._prompts, rows, size, self._steps)
        device = self._prompts.device
        self._all_limits, self._rows = on_device(self._limits, device), torch.arange(rows, device=device)
        self._clips, self._lengths = torch.empty_like(self._rows), torch.empty_like(self._rows)
        self._is_done, self._tokens = torch.empty_like(self._rows, dtype=torch.bool), self._rows.new_empty(rows, size)
        self._first_beams, self._first_states = strategy.start(self._limits, device), [s.state for s in self._scorers]
        self._beams = Beams(*(first[:rows].clone() for first in self._first_beams))
        self._states = [tuple(x.new_empty(rows * size, *x.shape[1:]) for x in state) for state in self._first_states]
        self._history = torch.zeros(rows, self._steps, len(Branches._fields), size, device=device)
        self._attention = torch.empty(rows, self._steps, size, self._memory.mask.shape[1], device=device)

    def _admit(self, row_list: Sequence[int], clip_list: Sequence[int]) -> None:
        rows, clips = (on_device(each, self._rows.device) for each in (row_list, clip_list))
        self._decoder.admit(rows, clips)
        self._clips[rows], self._tokens[rows] = clips, self._prompts[clips, -1:]
        self._lengths.index_fill_(0, rows, 0)
        self._is_done.index_fill_(0, rows, False)
        for buffer, first in zip(self._beams, self._first_beams, strict=True):
            buffer[rows] = first[clips]
        for buffers, firsts in zip(self._states, self._first_states, strict=True):
            for buffer, first in zip(buffers, firsts, strict=True):
                buffer.unflatten(0, self._tokens.shape)[rows] = first[clips, None]

    def _bucket(self, length: int) -> int:
        return min(self._steps, max(self._config.first_bucket, 1 << length.bit_length()))

    def _step(self, strategy: Strategy, bucket: int) -> None:
        """Every beam of every row is computed. The results of empty beams and finished rows are never read."""
        shape, lengths = self._tokens.shape, self._lengths
        clips = self._clips[:, None].expand(shape).flatten()
        places = torch.arange(shape[1], device=clips.device).expand(shape).flatten()
        hidden, attention = self._decoder.static_step(self._tokens, lengths, bucket)
        step = Step(hidden, self._memory.by_frame(attention, clips), clips, places, shape[1])
        for scorer, state in zip(self._scorers, self._states, strict=True):
            scorer.state = state
        rows = Rows(self._clips, lengths, lengths >= self._all_limits[self._clips], lambda x, _: x.unflatten(0, shape))
        beams, choice = strategy.select(self._beams, self._scores(step), self._stop, rows)

        self._attention[self._rows, lengths] = step.attention.unflatten(0, shape)
        self._history[self._rows, lengths] = torch.stack(
            [choice.parents.float(), choice.tokens.float(), choice.scores], 1
        )
        self._decoder.reorder(choice.parents)
        origins = (self._rows[:, None] * shape[1] + choice.parents).flatten()
        for scorer, buffers in zip(self._scorers, self._states, strict=True):
            scorer.reorder(origins, choice.tokens.flatten())
            for buffer, new in zip(buffers, scorer.state, strict=True):
                buffer.copy_(new)
        beams = beams._replace(endings=torch.where(self._is_done[:, None, None], self._beams.endings, beams.endings))
        for buffer, new in zip((*self._beams, self._tokens), (*beams, choice.tokens), strict=True):
            buffer.copy_(new)
        self._lengths += ~self._is_done
        self._is_done |= choice.is_done

    def _collect(self, clips: dict[int, int], steps: int, finished: list[tuple[int, Path, Tensor]]) -> list[int]:
        """Adds the hypotheses of the rows that are done, and returns those rows."""
        counts = torch.stack([self._is_done.long(), self._lengths, self._memory.frames[self._clips]], 1)
        parts = counts.float(), self._beams.endings, self._history[:, :steps]
        (counts, endings, history), free = _to_host(parts), []
        for row, (is_done, length, frames) in enumerate(counts.long().tolist()):
            if is_done and row in clips:
                free.append(row)
                for path in backtrace(endings[row].tolist(), [Branches(*x) for x in history[row, :length].tolist()]):
                    places, beams = on_device(torch.tensor([*enumerate(path.beams)]), self._rows.device).T
                    finished.append((clips[row], path, self._attention[row, places, beams, :frames]))
        return free

    def _results(self, finished: list[tuple[int, Path, Tensor]]) -> list[list[Hypothesis]]:
        results = [list[Hypothesis]() for _ in self._limits]
        for (clip, path, _), attention in zip(finished, _to_host([each for *_, each in finished]), strict=True):
            results[clip].append(self._hypothesis(clip, path, attention))
        return results


def _to_host(tensors: Sequence[Tensor]) -> list[Tensor]:
    """In one copy, and so with one wait."""
    copies = torch.cat([tensor.flatten() for tensor in tensors]).cpu().split([tensor.numel() for tensor in tensors])
    return [copy.view(tensor.shape) for copy, tensor in zip(copies, tensors, strict=True)]
