"""The flags that say where and how transcripts are written."""

import argparse
from dataclasses import fields
from pathlib import Path

from asr.cli.console import say, show
from asr.errors import suggestion
from asr.output.formats import FORMATS, Layout
from asr.output.paths import Input
from asr.output.subtitles import CueLimits
from asr.output.writer import Outputs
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


def outputs_of(flags: argparse.Namespace, with_words: bool) -> Outputs:
    limits = CueLimits(**{field.name: getattr(flags, f"cue_{field.name}") for field in fields(CueLimits)})
    return Outputs(flags.output_dir, flags.output_format, Layout(with_words=with_words, cue_limits=limits))


def deliver(outputs: Outputs, source: Input, transcript: Transcript, is_one_of_many: bool = False) -> None:
    for warning in transcript.warnings:
        say(f"warning: {warning}")
    show(outputs.write(source, transcript, is_one_of_many))


def _formats(text: str) -> list[str]:
    names = list(FORMATS) if text == "all" else list(dict.fromkeys(name.strip() for name in text.split(",")))
    for name in names:
        if name not in FORMATS:
            raise argparse.ArgumentTypeError(f"unknown format {name!r}{suggestion(name, FORMATS)}")
    return names
