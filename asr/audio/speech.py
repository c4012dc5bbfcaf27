"""How likely each 32 ms of audio is to hold speech, by Silero's detector."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from asr.audio import Samples

FRAME_SAMPLES = 512
_CONTEXT_SAMPLES = 64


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
        self._hidden = self._cell = np.zeros((1, 1, 128), np.float32)
        self._context = np.zeros(_CONTEXT_SAMPLES, np.float32)

    def probabilities(self, samples: Samples) -> Samples:
        """One value a frame. Only the last block of a recording may end inside a frame."""
        if not len(samples):
            return samples
        joined = np.concatenate([self._context, samples, np.zeros(-len(samples) % FRAME_SAMPLES, np.float32)])
        self._context = joined[-_CONTEXT_SAMPLES:]
        frames = np.lib.stride_tricks.sliding_window_view(joined, _CONTEXT_SAMPLES + FRAME_SAMPLES)[::FRAME_SAMPLES]
        inputs = {"input": np.ascontiguousarray(frames), "h": self._hidden, "c": self._cell}
        speech, self._hidden, self._cell = _session().run(["speech_probs", "hn", "cn"], inputs)
        return speech.reshape(-1)
