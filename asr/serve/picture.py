"""The data of the alignment picture: a spectrogram, the attention of each token, and the path through it."""

from base64 import b64encode
from typing import Any

import numpy as np
import torch

from asr.audio.filterbank import FFT_SAMPLES, Filterbank
from asr.audio.recording import normalise_level
from asr.audio.windows import Window
from asr.errors import UsageError
from asr.families.model_set import ModelSet
from asr.serve.upload import Upload
from asr.transcribe.decode import WindowDecoder
from asr.transcribe.options import Options
from asr.transcribe.schedule import Progress

_MELS, _RANGE_DECIBELS = 96, 70


def alignment_picture(
    models: ModelSet, options: Options, upload: Upload, _: Progress, *, start: float, end: float, text: str
) -> dict[str, Any]:
    """Of `text` in that stretch of the recording. Times are on the recording's clock."""
    if not 0 <= start < end <= 1e6:
        raise UsageError("a stretch must end after it starts")
    model = models.for_language(models.check_language(options.language))
    samples = normalise_level(upload.recording(start, min(end - start, model.max_seconds)).read())
    decoder, window = WindowDecoder(model, options), Window(start, samples, np.zeros(0, np.float32))
    tokens = model.tokenizer.encode(text)
    decoded = decoder.force_align(window, tokens, decoder.language) if tokens and len(samples) >= FFT_SAMPLES else None
    if decoded is None:
        raise UsageError("that stretch has too little audio for its text")
    power = Filterbank(_MELS).power(torch.from_numpy(samples), "constant").clamp(min=1e-10).numpy()
    picture = {
        "start": start,
        "seconds": window.seconds,
        "spectrogram": _image(1 + 10 * np.log10(power / power.max()) / _RANGE_DECIBELS),
        "path": [start + time for time in decoded.hypothesis.times.starts],
    }
    if decoded.hypothesis.attention is None:
        return picture
    rows, first = decoded.hypothesis.attention[:-1].numpy(), start + model.attention_lead
    span = [first, first + rows.shape[1] * model.frame_seconds]
    return picture | {"attention": _image(rows / (rows.max(1, keepdims=True) + 1e-9)), "attention_span": span}


def _image(levels: np.ndarray) -> dict[str, Any]:
    """Levels from 0 to 1, with the first row at the bottom, as a byte for each pixel."""
    pixels = (255 * levels[::-1].clip(0, 1)).astype(np.uint8)
    return {"width": pixels.shape[1], "height": pixels.shape[0], "pixels": b64encode(pixels.tobytes()).decode()}
