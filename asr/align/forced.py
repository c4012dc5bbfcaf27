"""CTC forced alignment, batched and on the device. Shapes: B clips, T frames, U tokens, V vocabulary."""

import torch
from torch import Tensor
from torch.nn import functional

_MIN_SCORE = -1e3  # nats in one frame; finite, because scores are taken as differences of their running sums


@torch.no_grad()
def ctc_forced_align(log_probabilities: Tensor, frames: Tensor, tokens: Tensor, lengths: Tensor, blank: int) -> Tensor:
    """The frame [B, U] at which each token first appears on the best path through `log_probabilities` [B, T, V].

    A position beyond a clip's `lengths` gets its `frames`.

    This is Viterbi's search, a token at a time over all frames at once. A path's score is counted from that of the
    path of blanks alone, so a token that is held from frame s to frame e adds gain[e + 1] - gain[s], where `gain` is
    the running sum of its lead over the blank. The best s for each e, and the best e so far, are running maxima.
    """
    (clips, count), steps = tokens.shape, log_probabilities.shape[1]
    if not count:
        return tokens.clone()
    emissions = log_probabilities.gather(2, functional.pad(tokens, (1, 0), value=blank)[:, None].expand(-1, steps, -1))
    emissions = emissions.float().clamp(min=_MIN_SCORE).permute(2, 0, 1)  # [1 + U, B, T]
    gain = functional.pad((emissions[1:] - emissions[:1]).cumsum(2), (1, 0)).contiguous()  # [U, B, T + 1]
    # [U, B, T]: the frame by which the token before must end, if this one starts here. A blank parts equal tokens.
    gaps = functional.pad(1 + (tokens[:, 1:] == tokens[:, :-1]), (1, 0)).T.contiguous()
    places = torch.arange(steps, device=tokens.device)
    deadlines = places - gaps[..., None]
    entries, deadlines = (-gain[..., :-1]).masked_fill_(deadlines < 0, -torch.inf), deadlines.clamp(min=0)

    best = gain.new_zeros(clips, steps)  # of the paths whose tokens so far have ended by each frame
    start_for_end, end_by_frame = [], []
    for deadline, entry, leaving in zip(deadlines, entries, gain[..., 1:], strict=True):
        best, start = (best.gather(1, deadline) + entry).cummax(1)
        best, end = (best + leaving).cummax(1)
        start_for_end.append(start)
        end_by_frame.append(end)
    starts = torch.stack(start_for_end).gather(2, torch.stack(end_by_frame))  # [U, B, T], by the token's deadline

    is_token = torch.arange(count, device=tokens.device)[:, None] < lengths  # [U, B]
    earlier = torch.where(is_token[..., None], deadlines.gather(2, starts), places)
    chosen = starts.gather(2, _trace_back(earlier, (frames - 1).clamp(min=0)[None, :, None]))
    return torch.where(is_token, chosen[..., 0], frames).T


def _trace_back(earlier: Tensor, last: Tensor) -> Tensor:
    """Each token's deadline [U, B, 1], from the `last` token's and the maps [U, B, T] from each to the one before.

    Neighbouring maps are composed in pairs, which halves the problem, so this takes log U rounds.
    """
    count = len(earlier)
    if count == 1:
        return last
    odd = count % 2  # pairs are counted from the end
    first, second = earlier[odd::2], earlier[odd + 1 :: 2]
    pairs = first.gather(2, second)
    # A first token that is left over needs a place in the shorter problem, though its map is never read.
    seconds = _trace_back(torch.cat([earlier[:1], pairs]) if odd else pairs, last)
    deadlines = torch.stack([second.gather(2, seconds[odd:]), seconds[odd:]], dim=1).flatten(0, 1)
    return torch.cat([seconds[:1], deadlines]) if odd else deadlines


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
