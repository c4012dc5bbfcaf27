"""The data of the alignment picture: a spectrogram, the attention of each token, and the path through it."""

from base64 import b64encode
from typing import Any

import numpy as np

from asr.align.timing import by_attention
from asr.audio import SAMPLE_RATE
from asr.audio.filterbank import FFT_SAMPLES, HOP_SAMPLES
from asr.audio.recording import levelled
from asr.audio.windows import Window
from asr.errors import UsageError
from asr.serve.upload import Upload
from asr.transcribe.reader import Reader

_RANGE_DECIBELS = 70


def alignment_picture(reader: Reader, upload: Upload, start: float, end: float, text: str) -> dict[str, Any]:
    """Of `text` in that stretch of the recording. Times are on the recording's clock."""
    import librosa  # slow to import, and needed nowhere else

    if not 0 <= start < end <= 1e6:
        raise UsageError("a stretch must end after it starts")
    samples = levelled(upload.recording(start, min(end - start, reader.bundle.defaults.max_seconds)).read())
    window, tokenizer = Window(start, samples, np.zeros(0, np.float32)), reader.tokenizer
    tokens = tokenizer.encode(text)
    if len(samples) < FFT_SAMPLES or not 0 < len(tokens) <= reader.token_limit(window, len(reader.prompt(None))):
        raise UsageError("that stretch has too little audio for its text")
    attention = reader.follow(window, tokens, reader.language).hypothesis.attention
    lead, frame_seconds = reader.bundle.attention_lead, reader.model.frame_seconds
    power = librosa.feature.melspectrogram(y=samples, sr=SAMPLE_RATE, n_fft=512, hop_length=HOP_SAMPLES, n_mels=96)
    rows = attention[:-1].numpy()
    return {
        "start": start,
        "seconds": window.seconds,
        "spectrogram": _image(1 + librosa.power_to_db(power, ref=np.max, top_db=_RANGE_DECIBELS) / _RANGE_DECIBELS),
        "attention": _image(rows / (rows.max(1, keepdims=True) + 1e-9)),
        "attention_span": [start + lead, start + lead + rows.shape[1] * frame_seconds],
        "path": [start + time for time in by_attention(attention, frame_seconds, lead).starts],
    }


def _image(levels: np.ndarray) -> dict[str, Any]:
    """Levels from 0 to 1, with the first row at the bottom, as a byte for each pixel."""
    pixels = (255 * levels[::-1].clip(0, 1)).astype(np.uint8)
    return {"width": pixels.shape[1], "height": pixels.shape[0], "pixels": b64encode(pixels.tobytes()).decode()}
