"""Voice activity detection: a speech probability for each 32 ms frame, from Silero VAD."""

from dataclasses import dataclass

import numpy as np

from asr.audio import Samples
from asr.audio.silero import CONTEXT_SAMPLES, FRAME_SAMPLES, NO_STATE, frame_features, speech_probabilities


@dataclass(frozen=True)
class VadConfig:
    """Silero adapts to a sound, and misses a word by its third repeat. A second pass from a reset state finds it."""

    reset_frames: int = 48  # about 1.5 s; the second pass's state is reset this often, before it can adapt too
    # About 3 s. A reset state also takes more noise for speech, so the second pass runs only this soon after speech.
    second_pass_frames: int = 96
    clear_threshold: float = 0.8  # probability; speech that is clear enough to start that period
    certain_threshold: float = 0.99  # probability; a chunk that reaches it needs no second pass


class Vad:
    """Carries the LSTM state from one block of a recording to the next."""

    def __init__(self, config: VadConfig = VadConfig()) -> None:
        self._config = config
        self._state = self._second_state = NO_STATE
        self._frames_since_reset = 0
        self._frames_since_speech = config.second_pass_frames
        self._context = np.zeros(CONTEXT_SAMPLES, np.float32)

    def probabilities(self, samples: Samples) -> Samples:
        """One value a frame. Only the last block of a recording may end inside a frame."""
        if not len(samples):
            return samples
        joined = np.concatenate([self._context, samples, np.zeros(-len(samples) % FRAME_SAMPLES, np.float32)])
        self._context = joined[-CONTEXT_SAMPLES:]
        features = frame_features(joined)
        speech, self._state = speech_probabilities(features, self._state)
        config = self._config
        for first in range(0, len(features), config.reset_frames):
            chunk = slice(first, first + config.reset_frames)
            self._frames_since_speech += len(speech[chunk])
            follows_speech = self._frames_since_speech <= config.second_pass_frames
            needs_second_pass = follows_speech and speech[chunk].max() < config.certain_threshold
            # Counted in frames, not chunks: a live stream's blocks are far shorter than a chunk.
            if not needs_second_pass or self._frames_since_reset >= config.reset_frames:
                self._second_state, self._frames_since_reset = NO_STATE, 0
            if needs_second_pass:
                second, self._second_state = speech_probabilities(features[chunk], self._second_state)
                speech[chunk] = np.maximum(speech[chunk], second)
                self._frames_since_reset += len(second)
            if speech[chunk].max() >= config.clear_threshold:
                self._frames_since_speech = 0
        return speech
