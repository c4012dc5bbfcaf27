"""The flags that say where and how transcripts are written, and the writing."""

import argparse
import json
import os
import sys
from dataclasses import fields
from pathlib import Path

from tqdm import tqdm

from asr.cli.console import say
from asr.errors import UsageError, suggestion
from asr.files import check_writable, write_text
from asr.transcribe.formats import FORMATS, Layout
from asr.transcribe.paths import STDIN, Input
from asr.transcribe.subtitles import CueLimits
from asr.transcribe.transcript import Transcript


def add_output_flags(parser: argparse.ArgumentParser, default_format: str) -> None:
    parser.add_argument("--output-dir", type=Path, metavar="DIR", help="write DIR/<stem>.<format> and print nothing")
    formats = f"{','.join(FORMATS)} or all (default: {default_format})"
    parser.add_argument("--output-format", type=_formats, default=[default_format], metavar="F", help=formats)
    subtitles = parser.add_argument_group("subtitles")
    for flag, field, meaning in (
        ("--max-line-width", "line_width", "characters in a line"),
        ("--max-line-count", "lines", "lines in a cue"),
        ("--max-reading-speed", "reading_speed", "characters a second"),
        ("--min-cue-seconds", "min_seconds", "a cue's shortest time"),
        ("--max-cue-seconds", "max_seconds", "a cue's longest time"),
    ):
        default = getattr(CueLimits, field)
        described = f"{meaning} (default: {default:.2g})"
        subtitles.add_argument(
            flag, dest=f"cue_{field}", type=type(default), default=default, metavar="N", help=described
        )


class Outputs:
    def __init__(self, flags: argparse.Namespace, with_words: bool) -> None:
        """Refuses what could not be written, before any work."""
        self._folder, self._formats, self._with_words = flags.output_dir, flags.output_format, with_words
        self._limits = CueLimits(**{field.name: getattr(flags, f"cue_{field.name}") for field in fields(CueLimits)})
        if self._folder is not None:
            check_writable(self._folder)
        elif len(self._formats) > 1:
            raise UsageError("several output formats need --output-dir")

    def paths(self, source: Input) -> list[Path]:
        return [self._folder / f"{source.stem}.{name}" for name in self._formats] if self._folder else []

    def is_done(self, source: Input) -> bool:
        """Outputs are written whole or not at all, so one that is newer than its input is finished."""
        try:
            changed = os.stat(source.path).st_mtime
            return source.path != STDIN and all(path.stat().st_mtime >= changed for path in self.paths(source))
        except OSError:
            return False

    def deliver(self, source: Input, transcript: Transcript, is_one_of_many: bool = False) -> None:
        for warning in transcript.warnings:
            say(f"warning: {warning}")
        layout = Layout(source.stem.as_posix(), self._with_words, self._limits)
        if self._folder is not None:
            for name, path in zip(self._formats, self.paths(source), strict=True):
                write_text(path, FORMATS[name](transcript, layout))
            return
        (name,) = self._formats
        text = FORMATS[name](transcript, layout)
        if is_one_of_many and name == "json":
            text = json.dumps({"file": source.path, **json.loads(text)}, ensure_ascii=False) + "\n"
        elif is_one_of_many and name != "ctm":
            text = f"==> {source.path} <==\n{text}"
        with tqdm.external_write_mode():
            sys.stdout.buffer.write(text.encode(errors="replace"))
            sys.stdout.buffer.flush()


def _formats(text: str) -> list[str]:
    names = list(FORMATS) if text == "all" else list(dict.fromkeys(name.strip() for name in text.split(",")))
    for name in names:
        if name not in FORMATS:
            raise argparse.ArgumentTypeError(f"unknown format {name!r}{suggestion(name, FORMATS)}")
    return names
