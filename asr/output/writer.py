"""Where transcripts go, and in which formats. Imports no torch."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from asr.errors import UsageError, suggestion
from asr.files import check_writable
from asr.output.formats import FORMATS, FURTHER_FORMATS, render
from asr.output.history import Origin, fingerprint, output_of, write_keeping
from asr.output.layout import Layout
from asr.output.paths import STDIN, Input
from asr.output.subtitles import CUE_OPTIONS, cue_limits_from
from asr.speakers.names import check_names, named
from asr.transcribe.options import refuse_unknown
from asr.transcript import Transcript

ALL_FORMATS = [*FORMATS, *FURTHER_FORMATS]


@dataclass(frozen=True)
class Outputs:
    folder: Path | None  # None prints them
    formats: Sequence[str]
    layout: Layout
    overwrite: bool = False
    selection: str = ""  # as in `Origin`

    def __post_init__(self) -> None:
        """Refuses what could not be written, before any work."""
        if self.folder is not None:
            check_writable(self.folder)
        elif len(self.formats) > 1:
            raise UsageError("several output formats need --output-dir")
        elif "docx" in self.formats:
            raise UsageError("docx is not text, so it needs --output-dir")

    def paths(self, source: Input) -> list[Path]:
        return [self.folder / f"{source.stem}.{name}" for name in self.formats] if self.folder else []

    def is_done(self, source: Input) -> bool:
        """Outputs are written whole or not at all, so one that is newer than its input is finished."""
        with suppress(OSError):
            changed, origin = os.stat(source.path).st_mtime, Origin(fingerprint(source.path), self.selection)
            outputs = (output_of(path, origin) for path in self.paths(source))
            return source.path != STDIN and all(path and path.stat().st_mtime >= changed for path in outputs)
        return False

    def write(self, source: Input, transcript: Transcript, is_one_of_many: bool) -> str:
        """Returns what is to be printed."""
        layout, audio = replace(self.layout, name=source.stem.as_posix()), None if source.path == STDIN else source.path
        if self.folder is not None:
            for path in self.paths(source):
                _write(path, transcript, layout, audio, self.overwrite, self.selection)
            return ""
        (name,) = self.formats
        text = render(name, transcript, replace(layout, audio=_places(audio, Path()))).decode()
        if not is_one_of_many or name in ("ctm", "rttm"):
            return text
        if name == "json":
            return json.dumps({"file": source.path, **json.loads(text)}, ensure_ascii=False) + "\n"
        return heading(source) + text


def heading(source: Input) -> str:
    return f"==> {source.path} <==\n"


def write_transcript(transcript: Transcript, path: str | os.PathLike[str], **options: Any) -> None:
    """`Transcript.write`."""
    refuse_unknown(options, ["speaker_names", "audio", "word_timestamps", "highlight_words", "overwrite", *CUE_OPTIONS])
    if not isinstance(path, str | os.PathLike):
        raise UsageError("write takes the path of a file, whose extension names the format")
    if (name := Path(path).suffix[1:].lower()) not in ALL_FORMATS:
        hint = suggestion(name, ALL_FORMATS)
        raise UsageError(f"{path}: unknown format {name!r}{hint}; end the name in one of {', '.join(ALL_FORMATS)}")
    check_names(names := options.get("speaker_names") or ())
    with_words, highlight = options.get("word_timestamps", True), options.get("highlight_words", False)
    layout = Layout(Path(path).stem, with_words, cue_limits_from(options), highlight)
    audio = options.get("audio") or transcript._audio
    _write(Path(path), named(transcript, names), layout, audio, options.get("overwrite", False))


def _write(
    path: Path, transcript: Transcript, layout: Layout, audio: str | None, overwrite: bool, selection: str = ""
) -> None:
    content = render(path.suffix[1:].lower(), transcript, replace(layout, audio=_places(audio, path.parent)))
    write_keeping(path, content, Origin(fingerprint(audio), selection), overwrite)


def _places(audio: str | None, folder: Path) -> list[str]:
    """Where it is now, and beside the page, where it will be when both are sent to someone."""
    if audio is None:
        return []
    with suppress(ValueError):  # there is no way from one drive to another
        way = Path(os.path.relpath(os.path.realpath(audio), os.path.realpath(folder))).as_posix()
        return list(dict.fromkeys([way, Path(audio).name]))
    return [Path(audio).name]
