"""One recording on its way to a transcript."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from asr.audio import SAMPLE_RATE, Samples
from asr.audio.recording import Recording
from asr.audio.windows import Window, cut_windows
from asr.errors import AsrError
from asr.transcribe.transcript import Segment, Transcript


@dataclass
class Job:
    recording: Recording
    language: str | None
    segments: list[Segment] = field(default_factory=list)  # in the order that their windows were decoded
    samples_read: int = 0
    error: AsrError | None = None

    def windows(self, max_seconds: float) -> Iterator[Window]:
        try:
            yield from cut_windows(self._counted_blocks(), max_seconds)
        except AsrError as error:
            self.error = error

    def result(self) -> Transcript | AsrError:
        ordered = sorted(self.segments, key=lambda segment: segment.start)
        segments = [replace(segment, id=index) for index, segment in enumerate(ordered)]
        duration = self.samples_read / SAMPLE_RATE
        return self.error or Transcript(segments, self.language, duration, self.recording.warnings)

    def _counted_blocks(self) -> Iterator[Samples]:
        for block in self.recording.blocks():
            self.samples_read += len(block)
            yield block
