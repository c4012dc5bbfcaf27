"""Voice activity detection: a speech probability for each 32 ms frame, from Silero VAD."""

import numpy as np

from asr.audio import Samples
from asr.audio.silero import CONTEXT_SAMPLES, FRAME_SAMPLES, NO_STATE, frame_features, speech_probabilities

# Silero adapts to a sound, and misses a word by its third repeat. A second pass from a reset state finds it.
_RESET_FRAMES = 48  # about 1.5 s; the second pass's state is reset this often, before it can adapt too
# About 3 s. A reset state also takes more noise for speech, so the second pass runs only this soon after speech.
_SECOND_PASS_FRAMES = 96
_CLEAR_THRESHOLD = 0.8  # probability; speech that is clear enough to start that period
_CERTAIN_THRESHOLD = 0.99  # probability; a chunk that reaches it needs no second pass


class Vad:
    """Carries the LSTM state from one block of a recording to the next."""

    def __init__(self) -> None:
        self._state = self._second_state = NO_STATE
        self._frames_since_reset = 0
        self._frames_since_speech = _SECOND_PASS_FRAMES
        self._context = np.zeros(CONTEXT_SAMPLES, np.float32)

    def probabilities(self, samples: Samples) -> Samples:
        """One value a frame. Only the last block of a recording may end inside a frame."""
        if not len(samples):
            return samples
        joined = np.concatenate([self._context, samples, np.zeros(-len(samples) % FRAME_SAMPLES, np.float32)])
        self._context = joined[-CONTEXT_SAMPLES:]
        features = frame_features(joined)
        speech, self._state = speech_probabilities(features, self._state)
        for first in range(0, len(features), _RESET_FRAMES):
            chunk = slice(first, first + _RESET_FRAMES)
            self._frames_since_speech += len(speech[chunk])
            follows_speech = self._frames_since_speech <= _SECOND_PASS_FRAMES
            needs_second_pass = follows_speech and speech[chunk].max() < _CERTAIN_THRESHOLD
            # Counted in frames, not chunks: a live stream's blocks are far shorter than a chunk.
            if not needs_second_pass or self._frames_since_reset >= _RESET_FRAMES:
                self._second_state, self._frames_since_reset = NO_STATE, 0
            if needs_second_pass:
                second, self._second_state = speech_probabilities(features[chunk], self._second_state)
                speech[chunk] = np.maximum(speech[chunk], second)
                self._frames_since_reset += len(second)
            if speech[chunk].max() >= _CLEAR_THRESHOLD:
                self._frames_since_speech = 0
        return speech
