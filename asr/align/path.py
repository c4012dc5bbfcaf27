"""The monotonic path through an attention matrix. Shapes: U tokens, T frames.

A path deals the frames out to the tokens in order, and earns the attention that each token pays to its own frames.
What a token adds to the best path is its progress: about a half when it reads new audio, and nothing when its
attention stands still, runs backward or rests on the padding.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

_LEAST_PROGRESS = 0.08


def extended(best: Tensor, attention: Tensor) -> Tensor:
    """`best` [..., T + 1] is the most that a path ending at each frame earns. Returns it with one more token."""
    sums = functional.pad(attention.cumsum(-1), (1, 0))
    return sums + (best - sums).cummax(-1).values


def token_weight(piece: bytes) -> float:
    """How much progress a token owes. Scripts that are spelled byte by byte have many tokens for each sound."""
    return 1.0 if piece.isascii() else min(1.0, len(piece) / 8)


def stalled(before: Tensor, progress: Tensor, weight: Tensor | float) -> Tensor:
    """A running count of the tokens that made no progress. Tokens that make plenty work it off again."""
    return (before + weight - progress / _LEAST_PROGRESS).clamp(min=0)


def stall_counts(attention: Tensor, pieces: Sequence[bytes]) -> list[float]:
    """That count at each of the tokens, which are the first rows of `attention` [U, T]."""
    counts = [torch.zeros(())]
    for piece, progress in zip(pieces, _best_paths(attention)[:, -1].diff(), strict=False):
        counts.append(stalled(counts[-1], progress, token_weight(piece)))
    return torch.stack(counts).tolist()[1:]


def token_boundaries(attention: Tensor) -> list[int]:
    """Each row's first frame on the best path. The last row is the stop token's, and any row may get no frames."""
    blur = torch.hann_window(8)[None, None, 1:]  # the heads peak a few frames apart
    blurred = functional.conv1d(attention[:, None], blur, padding="same")[:, 0]
    # Some frames draw attention from every token; scaled by frame, they favour none.
    gains = (blurred / (blurred.norm(dim=0) + 1e-3)).double()
    # The stop token looks at silence anywhere. Lest it win a long one before the words, a copy of it goes first.
    gains = torch.cat([gains[-1:], gains])
    entries = (_best_paths(gains)[:-1] - functional.pad(gains.cumsum(-1), (1, 0))).numpy()
    starts = [attention.shape[1]]
    for entry in entries[::-1]:
        starts.append(int(entry[: starts[-1] + 1].argmax()))
    return starts[-2:0:-1]


def _best_paths(attention: Tensor) -> Tensor:
    """[U + 1, T + 1]: `best` before the first token, and after each."""
    rows = [attention.new_zeros(attention.shape[1] + 1)]
    for row in attention:
        rows.append(extended(rows[-1], row))
    return torch.stack(rows)
