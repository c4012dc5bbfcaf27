"""What every model's search returns: tokens, each with its probability and its time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from asr.align.timing import TokenTimes, times_from_ctc
from asr.align.words import WordTokens
from asr.text.tokenizer import Tokenizer

NBest = Sequence[tuple[list[int], float]]  # the next best texts' tokens, and how many nats each is behind


@dataclass(frozen=True)
class TimedHypothesis:
    tokens: list[int]  # without the prompt and the stop token
    scores: list[float]  # log-probabilities: one for each token, and one for stopping
    times: TokenTimes
    follows_audio: bool = False  # closely enough that speech with no token in it is speech that got no words
    attention: Tensor | None = None  # [tokens + 1, frames], from a model that has it, while the tokens are its own
    is_truncated: bool = False  # it reached its limit of tokens
    n_best: NBest = ()

    @staticmethod
    def at_frames(
        tokens: list[int], scores: list[float], frames: Sequence[float], tokenizer: Tokenizer, frame_seconds: float
    ) -> "TimedHypothesis":
        """For a model that gives each token at a frame, as CTC and transducers do. They stop at no cost."""
        times = times_from_ctc(frames, [bool(tokenizer.piece(token).strip()) for token in tokens], frame_seconds)
        return TimedHypothesis(tokens, [*scores, 0.0], times, follows_audio=True)

    @property
    def mean_score(self) -> float:
        return sum(self.scores) / len(self.scores)

    def probability(self, word: WordTokens) -> float:
        """Without its punctuation."""
        return float(np.exp(self.scores[word.first : word.spoken_end]).mean())

    def keeping(self, places: Sequence[int]) -> "TimedHypothesis":
        """The token after the last one that is kept stands in for the stop token."""
        with_stop, (starts, peaks, fit) = [*places, places[-1] + 1 if places else 0], self.times
        times = TokenTimes([starts[place] for place in with_stop], [peaks[place] for place in places], fit)
        tokens, scores = [self.tokens[place] for place in places], [self.scores[place] for place in with_stop]
        return replace(self, tokens=tokens, scores=scores, times=times, attention=None, n_best=())
