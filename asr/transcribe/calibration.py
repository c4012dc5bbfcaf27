"""How far ahead of the sound a model's alignment heads look.

It differs by model: base moves on to a word 50 ms before it begins, and tiny 70 ms after. So it is measured at
loading, on a sentence whose times are known, which works for any checkpoint.
"""

from pathlib import Path
from statistics import median

import numpy as np
import torch

from asr.audio.recording import Recording
from asr.audio.windows import Window
from asr.checkpoint.bundle import Bundle
from asr.transcribe.options import Options
from asr.transcribe.reader import Reader

SAMPLE = Path(__file__).parent.parent / "sample.flac"
_SECONDS = 3.7
# Model-labelled, by base once it was fitted to a forced aligner on other speech. A word after a pause has no time.
_ONSETS = {
    "The": None,
    "morning": 0.35,
    "train": 0.61,
    "left": 0.95,
    "the": 1.21,
    "station": 1.41,
    "seven": None,
    "minutes": 2.65,
    "late.": 2.97,
}
_LARGEST_LEAD = 0.25  # beyond this, the model has lost its place in English, and says nothing about its heads


def attention_lead(bundle: Bundle, device: torch.device) -> float:
    """In seconds. 0 for a model trained here, which is timed by CTC or may not know these words."""
    if bundle.model.config.frontend.kind != "whisper" or bundle.defaults.max_seconds < _SECONDS:
        return 0.0
    reader, spellings = Reader(bundle, device, Options()), list(map(bundle.tokenizer.encode, _ONSETS))
    window = Window(0.0, Recording(SAMPLE, seconds=_SECONDS).read(), np.zeros(0, np.float32))
    starts = reader.follow(window, [token for spelling in spellings for token in spelling], None).times.starts
    firsts = np.cumsum([0, *map(len, spellings)])
    lead = median(onset - starts[first] for onset, first in zip(_ONSETS.values(), firsts, strict=False) if onset)
    return lead if abs(lead) < _LARGEST_LEAD else 0.0
