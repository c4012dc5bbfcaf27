"""Forced alignment for the token-and-duration transducer.

Shapes: B clips, T frames, U tokens, C channels, D durations, V vocabulary.
"""

from functools import partial
from itertools import accumulate

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from asr.model.transducer import Transducer

_MIN_SCORE = -1e3  # nats in one step; finite, because scores are taken as differences of their running sums
_JOINT_NUMBERS = 1 << 22, 1 << 28  # at once: what a CPU's cache holds, and what keeps a GPU busy


def step_scores(head: Transducer, frames: Tensor, tokens: Tensor) -> Tensor:
    """[B, T, U + 1, 2 + D]: at each projected frame [B, T, C] and after so many of the `tokens` [B, U], the
    log-probabilities of the next token, of the blank, and of each duration.
    """

    def columns(predictions: Tensor, wanted: Tensor) -> Tensor:
        scores, durations = head.joint(frames[:, :, None], predictions[:, None])
        chosen = scores.gather(3, wanted[:, None].expand(-1, frames.shape[1], -1, -1))
        return torch.cat([chosen, durations.log_softmax(-1)], 3)

    blanks = tokens.new_full((len(tokens), 1), head.blank)
    states = accumulate(tokens.unbind(1), head.predict, initial=head.start(blanks[:, 0]))
    predictions, following = torch.stack([state[0] for state in states], 1), torch.cat([tokens, blanks], 1)
    wanted = torch.stack([following, blanks.expand_as(following)], 2)
    # A few tokens at a time, and again for the backward pass, since all would take B·T·U·V numbers.
    size = max(1, _JOINT_NUMBERS[not frames.is_cpu] // (frames.shape[0] * frames.shape[1] * head.config.vocabulary))
    compute = partial(checkpoint, columns, use_reentrant=False) if torch.is_grad_enabled() else columns
    return torch.cat(list(map(compute, predictions.split(size, 1), wanted.split(size, 1))), 2)


def transducer_forced_align(head: Transducer, frames: Tensor, tokens: Tensor) -> list[tuple[float, int]]:
    """Each token's score and frame on the best path through the projected `frames` [T, C]."""
    (scores,) = step_scores(head, frames[None], tokens[None])
    by_frame = scores.nan_to_num(_MIN_SCORE).clamp(min=_MIN_SCORE).cpu().double().numpy()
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
