"""The monotonic path through an attention matrix. Shapes: U tokens, T frames."""

import numpy as np
from numpy.typing import NDArray


def token_boundaries(attention: NDArray[np.float32]) -> NDArray[np.int64]:
    """Deals the frames out to the rows of `attention` [U, T] in order, and returns each row's first frame [U].

    The deal maximises the attention that the rows get on their own frames. A row may get none, and the frames before
    the first row go to nobody.
    """
    # Some frames draw attention from every token; scaled by frame, they favour none.
    gains = attention / (np.linalg.norm(attention, axis=0) + 1e-3)
    sums = np.pad(np.cumsum(gains, axis=1, dtype=np.float64), ((0, 0), (1, 0)))  # [U, T + 1]
    best = np.zeros(sums.shape[1])  # of the rows so far, if they end at each frame
    entries = []
    for row in sums:
        entries.append(best - row)
        best = row + np.maximum.accumulate(entries[-1])
    starts, end = [], sums.shape[1] - 1
    for entry in reversed(entries):
        end = int(np.argmax(entry[: end + 1]))
        starts.append(end)
    return np.array(starts[::-1], dtype=np.int64)
