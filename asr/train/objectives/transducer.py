"""The likelihood of a text under a token-and-duration transducer (Xu et al., 2023).

Shapes: B clips, T frames, U tokens, D durations.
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
        batch, memory = forward.batch, forward.memory
        scores = step_scores(self.head, self.head.project(memory.output), batch.labels[:, :-1])
        total = log_likelihood(scores, memory.frames, batch.label_lengths - 1, self.head.config.durations).sum()
        return {"cross_entropy": LossTerm(-total, batch.label_count, 1.0)}


def log_likelihood(scores: Tensor, frames: Tensor, tokens: Tensor, durations: Sequence[int]) -> Tensor:
    """[B], summed over every path through `scores` [B, T, U + 1, 2 + D], for clips of so many `frames` and `tokens`.

    As in decoding, a path ends with any step that passes the last frame. Tokens that stay at a frame are a running
    sum, so only the frames need a loop, and all clips go through it together.
    """
    scores = scores.to(torch.float32 if scores.is_mps else torch.float64)  # long sums; Apple's GPUs lack fp64
    token, blank, *by_duration = scores.transpose(0, 1).unbind(3)  # each [T, B, U + 1]
    moving = {duration: each for duration, each in zip(durations, by_duration, strict=True) if duration}
    moves = torch.stack(list(moving.values()), 1)  # [T, D, B, U + 1]
    stays = token + by_duration[durations.index(0)] if 0 in durations else None
    sums = [None] * len(token) if stays is None else functional.pad(stays[..., :-1].cumsum(2), (1, 0)).unbind()
    nowhere, leaving = torch.full_like(token[0], _LOG_ZERO), list[Sequence[Tensor]]()  # for each frame and duration
    for frame, (with_token, with_blank, summed) in enumerate(
        zip(moves + token[:, None], moves + blank[:, None], sums, strict=True)
    ):
        arriving = [leaving[frame - duration][place] for place, duration in enumerate(moving) if duration <= frame]
        here = torch.stack(arriving or [nowhere]).logsumexp(0) if frame else functional.pad(nowhere[:, 1:], (1, 0))
        here = here if summed is None else summed + (here - summed).logcumsumexp(1)
        taken = functional.pad(here + with_token, (1, -1), value=_LOG_ZERO)
        leaving.append(torch.logaddexp(here + with_blank, taken).unbind())
    ends = torch.stack([each for row in leaving for each in row]).take_along_dim(tokens[None, :, None], 2)
    starts = torch.arange(len(leaving), device=frames.device)[:, None]
    passes_end = torch.stack([(starts < frames) & (starts + duration >= frames) for duration in moving], 1)
    return ends[..., 0].where(passes_end.flatten(0, 1), _LOG_ZERO).logsumexp(0).float()
