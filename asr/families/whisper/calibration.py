"""How far ahead of the sound a model's alignment heads look.

It differs by model: base moves on to a word 50 ms before it begins, and tiny 70 ms after. So it is measured at
loading, on a sentence whose times are known, which works for any checkpoint.
"""

from statistics import median

import numpy as np
import torch

from asr.align.timing import times_from_attention
from asr.audio import SAMPLE_FILE
from asr.audio.recording import Recording
from asr.audio.windows import Window
from asr.families.base.model import SpeechModel

_SECONDS = 3.7  # the sample's first sentence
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

_MAX_LEAD = 0.25  # seconds; beyond this the model has lost its place in English, and says nothing of its heads


@torch.inference_mode()
def measure_attention_lead(model: SpeechModel) -> float:
    """In seconds."""
    if model.max_seconds < _SECONDS:
        return 0.0
    spellings, prompt = list(map(model.tokenizer.encode, _ONSETS)), model.tokenizer.prompt(None, "transcribe", "")
    window = Window(0.0, Recording(SAMPLE_FILE, seconds=_SECONDS).read(), np.zeros(0, np.float32))
    hypothesis = model.force_align(model.encode([window]), prompt, [token for word in spellings for token in word])
    assert hypothesis.attention is not None
    starts = times_from_attention(hypothesis.attention, model.frame_seconds, 0.0).starts
    firsts = np.cumsum([0, *map(len, spellings)])
    lead = median(onset - starts[first] for onset, first in zip(_ONSETS.values(), firsts, strict=False) if onset)
    return lead if abs(lead) < _MAX_LEAD else 0.0
