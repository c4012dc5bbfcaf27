"""The data of the page's pictures: a spectrogram, and where the attention was for each token."""

from base64 import b64encode
from typing import Any

import numpy as np
import soxr
import torch

from asr.audio import SAMPLE_RATE, Samples
from asr.audio.filterbank import FFT_SAMPLES, Filterbank
from asr.audio.recording import normalise_level
from asr.audio.windows import Window
from asr.errors import UsageError
from asr.families.base.live import Stops
from asr.families.model_set import ModelSet
from asr.serve.upload import Upload
from asr.transcribe.decode import WindowDecoder
from asr.transcribe.options import Options
from asr.transcribe.schedule import Progress

_FILTERBANK, _RANGE_DECIBELS = Filterbank(96), 70
_LEAST_PEAK, _PEAK_HALF_LIFE = 0.1, 2.0  # of a stream's power, so that a quiet room stays dark; seconds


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
    power = _power(samples)
    picture = {
        "start": start,
        "seconds": window.seconds,
        "spectrogram": _spectrogram(power, power.max()),
        "path": [start + time for time in decoded.hypothesis.times.starts],
    }
    if decoded.hypothesis.attention is None:
        return picture
    rows, first = decoded.hypothesis.attention[:-1].numpy(), start + model.attention_lead
    span = [first, first + rows.shape[1] * model.frame_seconds]
    return picture | {"attention": _image(rows / (rows.max(1, keepdims=True) + 1e-9)), "attention_span": span}


class LivePicture:
    """A strip for each chunk of a stream."""

    def __init__(self, rate: int) -> None:
        self._rate, self._seconds, self._peak = rate, 0.0, _LEAST_PEAK

    def extended(self, pcm: np.ndarray, stops: Stops) -> dict[str, Any]:
        start, self._seconds = self._seconds, self._seconds + len(pcm) / self._rate
        trace = {"start": start, "end": self._seconds, "stops": stops.tokens, "scanned": stops.scanned}
        samples = soxr.resample(pcm / np.float32(2**15), self._rate, SAMPLE_RATE)
        if len(samples) < FFT_SAMPLES:
            return trace
        power = _power(samples, "reflect")
        self._peak = max(self._peak * 0.5 ** ((self._seconds - start) / _PEAK_HALF_LIFE), power.max(), _LEAST_PEAK)
        return trace | {"spectrogram": _spectrogram(power, self._peak)}


def _power(samples: Samples, pad_mode: str = "constant") -> np.ndarray:
    return _FILTERBANK.power(torch.from_numpy(samples), pad_mode).clamp(min=1e-10).numpy()


def _spectrogram(power: np.ndarray, peak: float) -> dict[str, Any]:
    return _image(1 + 10 * np.log10(power / peak) / _RANGE_DECIBELS)


def _image(levels: np.ndarray) -> dict[str, Any]:
    """Levels from 0 to 1, with the first row at the bottom, as a byte for each pixel."""
    pixels = (255 * levels[::-1].clip(0, 1)).astype(np.uint8)
    return {"width": pixels.shape[1], "height": pixels.shape[0], "pixels": b64encode(pixels.tobytes()).decode()}
