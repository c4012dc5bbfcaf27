"""The likelihood of a text under a token-and-duration transducer (Xu et al., 2023).

Shapes: T frames, U tokens, D durations.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from asr.align.transducer import step_scores
from asr.model.transducer import Transducer
from asr.train.objectives.forward import ForwardPass, LossTerm, Objective

_LOG_ZERO = -1e6  # finite, because -inf gives NaN gradients


@dataclass
class TransducerLikelihood(Objective):
    head: Transducer

    def __call__(self, forward: ForwardPass) -> dict[str, LossTerm]:
        batch, frames = forward.batch, self.head.project(forward.memory.output)
        clips = zip(frames, forward.memory.frames.tolist(), batch.labels, batch.transcripts, strict=True)
        tables = (step_scores(self.head, row[:count], labels[: len(text)]) for row, count, labels, text in clips)
        total = torch.stack([log_likelihood(table, self.head.config.durations) for table in tables]).sum()
        return {"cross_entropy": LossTerm(-total, batch.label_count, 1.0)}


def log_likelihood(scores: Tensor, durations: Sequence[int]) -> Tensor:
    """Summed over every path through `scores` [T, U + 1, 2 + D], as `step_scores` gives them.

    As in decoding, a path ends with any step that passes the last frame. Tokens that stay at a frame are a running
    sum, so only the frames need a loop.
    """
    scores = scores.to(torch.float32 if scores.is_mps else torch.float64)  # long sums; Apple's GPUs lack fp64
    steps, size = scores.shape[:2]
    nowhere = scores.new_full((size,), _LOG_ZERO)
    arriving = [[nowhere] for _ in range(steps + 1)]  # at each frame with so many tokens; the last is past the end
    arriving[0] = [functional.pad(nowhere[1:], (1, 0))]
    for frame, (token, blank, *moves) in enumerate(row.unbind(1) for row in scores):
        here = torch.stack(arriving[frame]).logsumexp(0)
        if 0 in durations:
            sums = functional.pad((token + moves[durations.index(0)])[:-1].cumsum(0), (1, 0))
            here = sums + (here - sums).logcumsumexp(0)
        for duration, move in zip(durations, moves, strict=True):
            if duration:
                with_token = functional.pad((here + move + token)[:-1], (1, 0), value=_LOG_ZERO)
                arriving[min(frame + duration, steps)] += [here + move + blank, with_token]
    return torch.stack(arriving[steps])[:, -1].logsumexp(0).float()
