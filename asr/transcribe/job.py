"""One recording on its way to a transcript."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from asr.audio import SAMPLE_RATE, Samples
from asr.audio.recording import Recording
from asr.audio.windows import Window, cut_windows
from asr.errors import AsrError
from asr.transcribe.alternatives import WindowAlternatives, best_alternatives
from asr.transcribe.language import LanguageTracker
from asr.transcribe.transcript import Segment, Transcript


@dataclass
class Job:
    recording: Recording
    language: str | None  # as asked for, or the model's only one
    n_best: int | None = None
    languages: LanguageTracker = field(default_factory=LanguageTracker)
    segments: list[Segment] = field(default_factory=list)  # in the order that their windows were decoded
    alternatives: list[WindowAlternatives] = field(default_factory=list)
    samples_read: int = 0
    passes: int = 1  # over the recording: one for each channel, when they are kept apart
    error: AsrError | None = None

    def windows(self, max_seconds: float, separate_channels: bool) -> Iterator[Window]:
        try:
            self.passes = self.recording.channels() if separate_channels else 1
            for channel in range(1, self.passes + 1) if self.passes > 1 else [None]:
                for window in cut_windows(self._counted_blocks(channel), max_seconds):
                    yield replace(window, channel=channel)
        except AsrError as error:
            self.error = error

    def result(self) -> Transcript | AsrError:
        ordered = sorted(self.segments, key=lambda segment: segment.start)
        segments = [replace(segment, id=index) for index, segment in enumerate(ordered)]
        spoken = Counter(segment.language for segment in segments for _ in segment.words)
        language = max(spoken, key=spoken.__getitem__, default=self.language)
        alternatives = best_alternatives(self.alternatives, self.n_best) if self.n_best else []
        duration, warnings = self.samples_read / SAMPLE_RATE, self.recording.warnings
        return self.error or Transcript(segments, language, duration, warnings, alternatives=alternatives)

    def _counted_blocks(self, channel: int | None) -> Iterator[Samples]:
        self.samples_read = 0
        for block in self.recording.blocks(channel):
            self.samples_read += len(block)
            yield block
