"""Which language each window is in, and where that changes, from decoder steps on the start token."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from asr.align.pauses import Span
from asr.audio.windows import Window
from asr.families.whisper.tokenizer import WhisperTokenizer
from asr.judge.decoded import LanguageGuess
from asr.model.decoder import Decoder
from asr.model.state import DecoderState

_PARTS = 4  # of a window, each detected by itself at the cost of a decoder step
_MIN_WINDOW = 6.0  # seconds; the parts of a shorter one hold too little speech
_MIN_SPEECH = 1.2  # seconds in a part; less names no language reliably
# The probability, in a part, of the whole window's language. Accents give values between the two.
_LIKELY = 0.8
_RULED_OUT = 0.05


def detect_language(
    decoder: Decoder, tokenizer: WhisperTokenizer, state: DecoderState, windows: Sequence[Window], find_changes: bool
) -> list[LanguageGuess]:
    def first_logits(state: DecoderState) -> Tensor:
        starts = torch.full((len(windows), 1, 1), tokenizer.start, device=state.frames.device)
        return decoder.logits(decoder(starts, state.restarted()).hidden[:, 0, 0]).float().cpu()

    if tokenizer.no_speech is None:
        return [LanguageGuess() for _ in windows]
    tokens, logits = list(tokenizer.languages.values()), first_logits(state)
    whole, changes = logits[:, tokens].softmax(-1), list[Span | None](None for _ in windows)
    if tokens and find_changes and any(window.seconds >= _MIN_WINDOW for window in windows):
        # Masking the other frames in the decoder is enough: each frame keeps its own language through the encoder.
        parts = torch.stack([first_logits(_only_part(state, part))[:, tokens] for part in range(_PARTS)], 1)
        probabilities = parts.softmax(-1)[torch.arange(len(windows)), :, whole.argmax(-1)]  # [B, parts]
        changes = list(map(_change, windows, probabilities.tolist()))
    rows = zip(logits.softmax(-1)[:, tokenizer.no_speech].tolist(), whole.tolist(), changes, strict=True)
    return [
        LanguageGuess(no_speech, dict(zip(tokenizer.languages, row, strict=True)), change)
        for no_speech, row, change in rows
    ]


def _only_part(state: DecoderState, part: int) -> DecoderState:
    sizes = state.key_bias.exp().round()
    parts = (sizes.cumsum(1) - sizes) * _PARTS // state.frames[:, None]  # by each slot's first frame
    is_masked = (parts != part) & (parts < _PARTS)  # the padding stays
    return replace(state, key_bias=state.key_bias.masked_fill(is_masked, -torch.inf), is_padded=True)


def _change(window: Window, probabilities: Sequence[float]) -> Span | None:
    """From the probability, in each part, of the whole window's language: the middles of two parts that disagree."""
    length, last = window.seconds / _PARTS, None
    for part, probability in enumerate(probabilities if window.seconds >= _MIN_WINDOW else ()):
        has_speech = window.speech_seconds(part * length, (part + 1) * length) >= _MIN_SPEECH
        if has_speech and not _RULED_OUT <= probability < _LIKELY:
            if last is not None and (probabilities[last] >= _LIKELY) != (probability >= _LIKELY):
                return (last + 0.5) * length, (part + 0.5) * length
            last = part
    return None
