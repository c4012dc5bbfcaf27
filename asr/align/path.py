"""The monotonic path through an attention matrix. Shapes: U tokens, T frames.

A path assigns the frames to the tokens in order, and scores the attention that each token pays to its own frames.
What a token adds to the best path is its progress: about a half when it attends to new audio, and nothing when its
attention stands still, runs backward or rests on the padding.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

_MIN_PROGRESS = 0.08  # attention mass for each token; well under the 0.5 of one that attends to new audio
# UTF-8 bytes that owe a whole token's progress. Scripts that are spelled byte by byte have many tokens to a sound.
_NON_ASCII_BYTES = 8
_BLUR_FRAMES = 8  # of a Hann window; the alignment heads peak a few frames apart


def extend_path(best: Tensor, attention: Tensor) -> Tensor:
    """`best` [..., T + 1] is the top score of a path that ends at each frame. Returns it after one more token."""
    sums = functional.pad(attention.cumsum(-1), (1, 0))
    return sums + (best - sums).cummax(-1).values


def token_weight(piece: bytes) -> float:
    """The fraction of the minimum progress that this token must make."""
    return 1.0 if piece.isascii() else min(1.0, len(piece) / _NON_ASCII_BYTES)


def update_stall(before: Tensor, progress: Tensor, weight: Tensor | float) -> Tensor:
    """A running count of the tokens that made no progress. Tokens that make plenty work it off again."""
    return (before + weight - progress / _MIN_PROGRESS).clamp(min=0)


def stall_counts(attention: Tensor, pieces: Sequence[bytes]) -> list[float]:
    """That count at each of the tokens, which are the first rows of `attention` [U, T]."""
    counts = [torch.zeros(())]
    for piece, progress in zip(pieces, _best_paths(attention)[:, -1].diff(), strict=False):
        counts.append(update_stall(counts[-1], progress, token_weight(piece)))
    return torch.stack(counts).tolist()[1:]


def token_boundaries(attention: Tensor) -> list[int]:
    """Each row's first frame on the best path. The last row is the stop token's, and any row may get no frames."""
    blur = torch.hann_window(_BLUR_FRAMES)[None, None, 1:]
    blurred = functional.conv1d(attention[:, None], blur, padding="same")[:, 0]
    # Some frames draw attention from every token; normalised by frame, they favour none.
    scores = (blurred / (blurred.norm(dim=0) + 1e-3)).double()
    # The stop token attends to silence anywhere. A copy of it goes first, to take any long silence before the words.
    scores = torch.cat([scores[-1:], scores])
    entries = (_best_paths(scores)[:-1] - functional.pad(scores.cumsum(-1), (1, 0))).numpy()
    starts = [attention.shape[1]]
    for entry in entries[::-1]:
        starts.append(int(entry[: starts[-1] + 1].argmax()))
    return starts[-2:0:-1]


def _best_paths(attention: Tensor) -> Tensor:
    """[U + 1, T + 1]: `best` before the first token, and after each."""
    rows = [attention.new_zeros(attention.shape[1] + 1)]
    for row in attention:
        rows.append(extend_path(rows[-1], row))
    return torch.stack(rows)
