from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnxruntime

from asr.audio.silero import CONTEXT_SAMPLES, FRAME_SAMPLES, NO_STATE, frame_features, speech_probabilities
from tests.support import sample_audio


def test_it_equals_the_package_s_own_model_across_two_blocks():
    theirs = onnxruntime.InferenceSession(Path(find_spec("silero_vad").origin).parent / "data/silero_vad.onnx")
    audio = np.pad(sample_audio()[: 200 * FRAME_SAMPLES], (CONTEXT_SAMPLES, 0))
    expected, state = [], np.zeros((2, 1, 128), np.float32)
    for start in range(0, 200 * FRAME_SAMPLES, FRAME_SAMPLES):
        frame = audio[None, start : start + CONTEXT_SAMPLES + FRAME_SAMPLES]
        probability, state = theirs.run(None, {"input": frame, "state": state, "sr": np.array(16000)})
        expected.append(probability.item())
    features = frame_features(audio)
    first, state = speech_probabilities(features[:70], NO_STATE)
    np.testing.assert_allclose([*first, *speech_probabilities(features[70:], state)[0]], expected, atol=1e-4)
    assert min(expected) < 0.1 and max(expected) > 0.9
