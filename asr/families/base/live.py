"""How a model follows one stream on its caches, so that it need not decode the stream's whole buffer at each step."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

from asr.align.words import group_words
from asr.audio.windows import Window
from asr.search.timed import TimedHypothesis
from asr.text.tokenizer import Tokenizer


class Token(NamedTuple):
    id: int
    score: float
    time: float  # where its frame begins, on the stream's clock


class Reading(NamedTuple):
    hypothesis: TimedHypothesis  # for the whole buffer
    fixed_until: float  # on the stream's clock: no word whose first token comes before this will change


class Stops(NamedTuple):
    """What monotonic attention has done lately, on the stream's clock."""

    tokens: list[tuple[str, float]]  # of the best hypothesis: each one's text, and where the heads stopped for it
    scanned: float  # how far they have looked for the next


class LiveSearch(ABC):
    """It gets the stream's buffer at each step. Between steps, audio is added to its end and dropped from its start."""

    is_online = False  # it was trained for this: it steps at each chunk, and only what it has fixed may be committed

    def __init__(self, tokenizer: Tokenizer, frame_seconds: float) -> None:
        self._tokenizer, self._frame_seconds, self._fixed = tokenizer, frame_seconds, list[Token]()

    @abstractmethod
    def is_due(self, buffer: Window, last_step: float) -> bool:
        """Whether enough audio is new."""

    @abstractmethod
    def read(self, buffer: Window, is_final: bool) -> Reading:
        """If it `is_final`, every word is fixed, and the next reading begins a new utterance."""

    @classmethod  # noqa: B027
    def encode_together(cls, steps: Sequence[tuple["LiveSearch", Window]]) -> None:
        """Searches of one model, each with the buffer that it is about to read, may share the encoder's pass."""

    def stops(self) -> Stops | None:
        return None

    def _word_starts(self, tokens: Sequence[Token]) -> list[int]:
        return [word.first for word in group_words([self._tokenizer.piece(token.id) for token in tokens])]

    def _reading(self, buffer: Window, open_tokens: Sequence[Token], fixed_until: float) -> Reading:
        """It also forgets the fixed words that have left the buffer."""
        starts = [*self._word_starts(self._fixed), len(self._fixed)]
        gone = [end for end in starts[1:] if self._fixed[end - 1].time < buffer.start]
        del self._fixed[: max(gone, default=0)]
        tokens = [*self._fixed, *open_tokens]
        frames = [max(0.0, token.time - buffer.start) / self._frame_seconds for token in tokens]
        ids, scores = [token.id for token in tokens], [token.score for token in tokens]
        return Reading(
            TimedHypothesis.at_frames(ids, scores, frames, self._tokenizer, self._frame_seconds), fixed_until
        )
