"""How likely each 32 ms of audio is to hold speech, by Silero's detector."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from asr.audio import Samples

FRAME_SAMPLES = 512
_CONTEXT_SAMPLES = 64
_NO_STATE = np.zeros((1, 1, 128), np.float32)
_FRESH_FRAMES = 48  # a second and a half
_CLEAR, _CERTAIN = 0.8, 0.99


@cache
def _session() -> Any:
    import onnxruntime

    # The package is located, not imported: importing it sets torch to one thread.
    package = find_spec("silero_vad")
    assert package is not None and package.origin is not None
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    weights = Path(package.origin).parent / "data" / "silero_vad_16k_sequence.onnx"
    return onnxruntime.InferenceSession(str(weights), options, providers=["CPUExecutionProvider"])


class SpeechDetector:
    """Keeps the detector's state from one block of a recording to the next."""

    def __init__(self) -> None:
        self._state = self._fresh_state = [_NO_STATE, _NO_STATE]
        self._fresh_age = 0
        self._heard_ago = 2 * _FRESH_FRAMES  # frames since clear speech
        self._context = np.zeros(_CONTEXT_SAMPLES, np.float32)

    def probabilities(self, samples: Samples) -> Samples:
        """One value a frame. Only the last block of a recording may end inside a frame."""
        if not len(samples):
            return samples
        joined = np.concatenate([self._context, samples, np.zeros(-len(samples) % FRAME_SAMPLES, np.float32)])
        self._context = joined[-_CONTEXT_SAMPLES:]
        frames = np.lib.stride_tricks.sliding_window_view(joined, _CONTEXT_SAMPLES + FRAME_SAMPLES)[::FRAME_SAMPLES]
        speech, *self._state = _run(frames, *self._state)
        # The detector gets used to a sound, and is deaf to a word by its third time. A fresh one hears it again,
        # but also takes more noises for speech, so it is asked only soon after clear speech.
        for first in range(0, len(frames), _FRESH_FRAMES):
            part = slice(first, first + _FRESH_FRAMES)
            self._heard_ago += len(speech[part])
            is_asked = self._heard_ago <= 2 * _FRESH_FRAMES and speech[part].max() < _CERTAIN
            if not is_asked or self._fresh_age >= _FRESH_FRAMES:  # a live stream's blocks are far shorter
                self._fresh_state, self._fresh_age = [_NO_STATE, _NO_STATE], 0
            if is_asked:
                second, *self._fresh_state = _run(frames[part], *self._fresh_state)
                speech[part], self._fresh_age = np.maximum(speech[part], second), self._fresh_age + len(second)
            if speech[part].max() >= _CLEAR:
                self._heard_ago = 0
        return speech


def _run(frames: Samples, hidden: Samples, cell: Samples) -> tuple[Samples, Samples, Samples]:
    inputs = {"input": np.ascontiguousarray(frames), "h": hidden, "c": cell}
    speech, hidden, cell = _session().run(["speech_probs", "hn", "cn"], inputs)
    return speech.reshape(-1), hidden, cell
