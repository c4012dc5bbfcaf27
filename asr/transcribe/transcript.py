"""What transcription returns. Times are seconds from the start of the recording."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Word:
    word: str  # with its leading space and its punctuation, so that a segment's words join into its text
    start: float
    end: float
    probability: float


@dataclass(frozen=True)
class Segment:
    """About a sentence. The last four scores describe the whole window that it was decoded in."""

    id: int
    start: float
    end: float
    text: str
    tokens: list[int]
    words: list[Word]
    temperature: float
    avg_logprob: float
    compression_ratio: float
    no_speech_prob: float


@dataclass(frozen=True)
class Transcript:
    segments: list[Segment]
    language: str | None  # None when there was no speech to detect it from, or the model does not name its own
    duration: float
    warnings: list[str]

    @property
    def text(self) -> str:
        return "".join(segment.text for segment in self.segments).strip()
