"""One transcribed clip of a corpus."""

from dataclasses import dataclass
from pathlib import Path

from asr.audio.recording import Packed, Recording
from asr.errors import AsrError

MAX_OVERRUN_SECONDS = 0.5  # how far an utterance may end past its audio, since manifests round their times


@dataclass(frozen=True, slots=True)
class Utterance:
    id: str
    audio: str  # a path, which is the shard's if the audio is `packed`
    text: str
    origin: str  # file:line, for messages
    speaker: str | None = None
    start: float = 0.0
    seconds: float | None = None  # as the manifest states it
    is_excerpt: bool = False  # otherwise the whole file is used, whatever length the manifest states
    channel: int | None = None  # counted from 1; otherwise all are mixed
    language: str | None = None  # as the manifest spells it
    packed: Packed | None = None

    @property
    def key(self) -> str:
        """The same wherever the corpus is mounted."""
        return f"{Path(self.id).name}\t{self.text}"

    def recording(self) -> Recording:
        seconds = self.seconds if self.is_excerpt else None
        return Recording(
            self.packed or self.audio, name=self.name, start=self.start, seconds=seconds, channel=self.channel
        )

    @property
    def name(self) -> str:
        """Of its audio, in messages."""
        return self.origin if self.packed else f"{self.origin}: {self.audio}"

    def overrun(self, available: float) -> AsrError | None:
        """The fault of a row that lies past the end of its audio, which has so many seconds from the row's start."""
        wanted = self.seconds if self.is_excerpt and self.seconds else available
        if available > 0 and wanted <= available + MAX_OVERRUN_SECONDS:
            return None
        end = f"at {self.start + available:.2f} s, before this utterance does"
        return AsrError(f"{self.name}: the audio ends {end if available else 'before this utterance begins'}")


class BadRow(Exception):
    """A fault in one row. The reader adds the file and the line."""


def refuse(faults: list[str], *advice: str) -> None:
    """Raises one error that lists the faults, a line each, if there are any."""
    if faults:
        raise AsrError("\n".join([*faults, *advice]))
