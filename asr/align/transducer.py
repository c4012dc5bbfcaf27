"""Forced alignment for the token-and-duration transducer. Shapes: T frames, U tokens, C channels, D durations."""

from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from asr.model.transducer import Transducer

_MIN_SCORE = -1e3  # nats in one step; finite, because scores are taken as differences of their running sums


def step_scores(head: Transducer, frames: Tensor, tokens: Tensor) -> Tensor:
    """[T, U + 1, 2 + D]: at each projected frame [T, C] and after so many tokens, the log-probabilities of the next
    token, of the blank, and of each duration.
    """

    def row(prediction: Tensor, token: Tensor) -> Tensor:
        scores, durations = head.joint(frames, prediction)
        return torch.cat([scores[:, torch.cat([token, blank])], durations.log_softmax(-1)], 1).float()

    blank = tokens.new_full((1,), head.blank)
    state, rows = head.start(blank), []
    # A row at a time, and again for the backward pass, since all would take T·U·V numbers.
    compute = partial(checkpoint, row, use_reentrant=False) if torch.is_grad_enabled() else row
    for token in torch.cat([tokens, blank])[:, None]:
        rows.append(compute(state[0], token))
        state = head.predict(state, token)
    return torch.stack(rows, 1)


def transducer_forced_align(head: Transducer, frames: Tensor, tokens: Tensor) -> list[tuple[float, int]]:
    """Each token's score and frame on the best path through the projected `frames` [T, C]."""
    by_frame = step_scores(head, frames, tokens).nan_to_num(_MIN_SCORE).clamp(min=_MIN_SCORE).cpu().double().numpy()
    path = best_path(by_frame[..., 0], by_frame[..., 1], by_frame[..., 2:], head.config.durations)
    return [(float(by_frame[frame, place, 0]), frame) for place, (frame, _) in enumerate(path)]


def best_path(
    token: NDArray[np.float64], blank: NDArray[np.float64], moves: NDArray[np.float64], durations: tuple[int, ...]
) -> list[tuple[int, int]]:
    """Viterbi's search, from the scores [T, U + 1] of the next token and of the blank, and of durations [T, U + 1, D].

    Tokens that stay at a frame are a running maximum over running sums, so only the frames need a loop.
    """
    steps, size = token.shape
    places = np.arange(size)
    stays = moves[..., durations.index(0)] if 0 in durations else np.full_like(token, _MIN_SCORE)
    arriving = np.full((steps + 1, size), -np.inf)  # at each frame with so many tokens; the last row is past the end
    came_by = np.zeros((steps + 1, size, 3), int)  # the frame before, the tokens taken there (0 or 1), the duration
    arrived_with = np.zeros((steps, size), int)
    arriving[0, 0] = 0
    for frame in range(steps):
        sums = np.append(0, np.cumsum((token[frame] + stays[frame])[:-1]))
        leads = np.maximum.accumulate(arriving[frame] - sums)
        arrived_with[frame] = np.maximum.accumulate(places * (arriving[frame] - sums == leads))
        for duration, move in zip(durations, moves[frame].T, strict=True):
            target, leaving = min(frame + duration, steps), leads + sums + move
            for taken, scores in enumerate((leaving + blank[frame], np.append(-np.inf, (leaving + token[frame])[:-1]))):
                is_better = (scores > arriving[target]) & (duration > 0)
                arriving[target, is_better], came_by[target, is_better] = scores[is_better], (frame, taken, duration)

    path, frame, place = list[tuple[int, int]](), steps, size - 1
    while frame:
        frame, taken, duration = came_by[frame, place].tolist()
        first = int(arrived_with[frame, place - taken])
        path += [(frame, duration)] * taken + [(frame, 0)] * (place - taken - first)
        place = first
    return path[::-1]
