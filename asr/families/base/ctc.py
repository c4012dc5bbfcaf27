"""Token times for any family that has a CTC head."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from asr.align.forced import ctc_forced_align
from asr.align.timing import TokenTimes, times_from_ctc
from asr.data.batch import on_device
from asr.text.tokenizer import Tokenizer


def ctc_token_times(
    scores: Tensor, frames: Tensor, texts: Sequence[list[int]], tokenizer: Tokenizer, frame_seconds: float
) -> list[TokenTimes]:
    """By forced alignment, from log-probabilities [B, T, V] and each clip's `frames`. Some text must have a token."""
    tokens = pad_sequence([torch.tensor(text, dtype=torch.long) for text in texts], batch_first=True)
    tokens, lengths = on_device(tokens, frames.device), on_device(list(map(len, texts)), frames.device)
    starts = ctc_forced_align(scores, frames, tokens, lengths, tokenizer.blank)
    return [
        times_from_ctc(row[: len(text)], [bool(tokenizer.piece(token).strip()) for token in text], frame_seconds)
        for row, text in zip(starts.tolist(), texts, strict=True)
    ]
