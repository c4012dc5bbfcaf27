"""Where the transcripts of a command's inputs go, and in which formats. Imports no torch."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from asr.errors import UsageError
from asr.files import check_writable, write_text
from asr.output.formats import FORMATS, Layout
from asr.output.paths import STDIN, Input
from asr.transcribe.transcript import Transcript


@dataclass(frozen=True)
class Outputs:
    folder: Path | None  # None prints them
    formats: Sequence[str]
    layout: Layout

    def __post_init__(self) -> None:
        """Refuses what could not be written, before any work."""
        if self.folder is not None:
            check_writable(self.folder)
        elif len(self.formats) > 1:
            raise UsageError("several output formats need --output-dir")

    def paths(self, source: Input) -> list[Path]:
        return [self.folder / f"{source.stem}.{name}" for name in self.formats] if self.folder else []

    def is_done(self, source: Input) -> bool:
        """Outputs are written whole or not at all, so one that is newer than its input is finished."""
        try:
            changed = os.stat(source.path).st_mtime
            return source.path != STDIN and all(path.stat().st_mtime >= changed for path in self.paths(source))
        except OSError:
            return False

    def write(self, source: Input, transcript: Transcript, is_one_of_many: bool) -> str:
        """Returns what is to be printed."""
        layout = replace(self.layout, name=source.stem.as_posix())
        if self.folder is not None:
            for name, path in zip(self.formats, self.paths(source), strict=True):
                write_text(path, FORMATS[name](transcript, layout))
            return ""
        (name,) = self.formats
        text = FORMATS[name](transcript, layout)
        if not is_one_of_many or name == "ctm":
            return text
        if name == "json":
            return json.dumps({"file": source.path, **json.loads(text)}, ensure_ascii=False) + "\n"
        return f"==> {source.path} <==\n{text}"
