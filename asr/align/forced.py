"""CTC forced alignment, batched and on the device. Shapes: B clips, T frames, U tokens, V vocabulary."""

import torch
from torch import Tensor
from torch.nn import functional

_LOG_ZERO = -1e30


@torch.no_grad()
def ctc_forced_align(log_probabilities: Tensor, frames: Tensor, tokens: Tensor, lengths: Tensor, blank: int) -> Tensor:
    """The frame [B, U] at which each token first appears on the best path through `log_probabilities` [B, T, V].

    A position beyond a clip's `lengths` gets its `frames`.
    """
    batch_size, steps, _ = log_probabilities.shape
    labels = tokens.new_full((batch_size, 2 * tokens.shape[1] + 1), blank)  # a blank around every token
    labels[:, 1::2] = tokens
    can_skip = (labels != blank) & (labels != functional.pad(labels, (2, 0), value=blank)[:, :-2])
    skip_bias = torch.where(can_skip, 0.0, _LOG_ZERO)
    states = torch.arange(labels.shape[1], device=labels.device)
    frame_mask = torch.arange(steps, device=labels.device)[:, None, None] < frames[:, None]
    # [T, B, states]: the emissions, which become Viterbi scores in place. Each pass of a loop costs kernel launches,
    # so all that can be done for every frame at once is done outside them.
    emissions = log_probabilities.transpose(0, 1).gather(2, labels.expand(steps, -1, -1)).float()
    trellis = functional.pad(emissions, (2, 0), value=_LOG_ZERO)
    best, one_back, two_back = trellis[..., 2:], trellis[..., 1:-1], trellis[..., :-2]
    best[0, :, 2:] = _LOG_ZERO
    rows = best.unbind()
    for row, stay, advance, skip in zip(rows[1:], rows, one_back, two_back, strict=False):
        row += torch.maximum(torch.maximum(stay, advance), skip + skip_bias)
    backpointers = torch.where(
        two_back + skip_bias >= torch.maximum(best, one_back), 2, (one_back >= best).to(torch.int8)
    )
    ends = torch.stack([2 * lengths, (2 * lengths - 1).clamp(min=0)], dim=1)
    last = best[frames - 1, torch.arange(batch_size, device=labels.device)]
    path = [ends.gather(1, last.gather(1, ends).argmax(1, keepdim=True))]
    for move in reversed((backpointers[:-1] * frame_mask[1:]).unbind()):
        path.append(path[-1] - move.gather(1, path[-1]))
    visited = torch.cat(path[::-1], dim=1)  # [B, T], never decreasing
    token_states = states[1::2].expand(batch_size, -1).contiguous()
    return torch.minimum(torch.searchsorted(visited, token_states), frames[:, None])


def token_spans(starts: Tensor, frames: Tensor, size: int, margin: int) -> Tensor:
    """[B, U + 1, size]: true where each token, and then the stop token, is spoken.

    CTC spikes on about one frame of a token, so a span reaches half way to the spikes on either side, and at least
    `margin` frames. The stop token's spike is the end of the clip.
    """
    spikes = torch.cat([starts, frames[:, None]], dim=1)
    before = functional.pad(starts, (1, 0))
    after = torch.cat([spikes[:, 1:], frames[:, None]], dim=1)
    first, last = (
        torch.minimum((before + spikes) // 2, spikes - margin),
        torch.maximum((spikes + after) // 2, spikes + margin),
    )
    positions = torch.arange(size, device=starts.device)
    return (positions >= first[..., None]) & (positions <= last[..., None]) & (positions < frames[:, None, None])
