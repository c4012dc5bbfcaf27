"""The flags that say where and how transcripts are written."""

import argparse
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from asr.cli.console import say, show
from asr.errors import suggestion
from asr.output.formats import FORMATS
from asr.output.layout import Layout
from asr.output.paths import Input
from asr.output.subtitles import CUE_OPTIONS, CueLimits, cue_limits_from
from asr.output.writer import ALL_FORMATS, Outputs
from asr.transcript import Transcript


def add_output_flags(parser: argparse.ArgumentParser, default_format: str) -> None:
    parser.add_argument("--output-dir", type=Path, metavar="DIR", help="write DIR/<stem>.<format> and print nothing")
    formats = f"any of {','.join(ALL_FORMATS)}; all is the first six (default: {default_format})"
    parser.add_argument("--output-format", type=_formats, default=[default_format], metavar="F", help=formats)
    parser.add_argument("--overwrite", action="store_true", help="keep no copy of a file that an output replaces")
    subtitles = parser.add_argument_group("subtitles")
    for name, meaning in (
        ("max_line_width", "characters in a line"),
        ("max_line_count", "lines in a cue"),
        ("max_reading_speed", "characters a second"),
        ("min_cue_seconds", "a cue's shortest time"),
        ("max_cue_seconds", "a cue's longest time"),
    ):
        default = getattr(CueLimits, CUE_OPTIONS[name])
        described = f"{meaning} (default: {default:.2g})"
        subtitles.add_argument(f"--{name.replace('_', '-')}", type=type(default), metavar="N", help=described)
    subtitles.add_argument("--max-words-per-line", type=int, metavar="N", help="words in a cue (default: no limit)")
    subtitles.add_argument("--highlight-words", action="store_true", help="underline each word as it is said")


def outputs_of(flags: argparse.Namespace, with_words: bool, has_speakers: bool) -> Outputs:
    every = [*FORMATS, *["rttm"] * has_speakers]
    names = dict.fromkeys(each for name in flags.output_format for each in (every if name == "all" else [name]))
    layout = Layout(
        with_words=with_words, cue_limits=cue_limits_from(vars(flags)), highlight_words=flags.highlight_words
    )
    return Outputs(flags.output_dir, list(names), layout, flags.overwrite, _selection(vars(flags)))


def _selection(flags: Mapping[str, Any]) -> str:
    """Those of a command's flags after which an output is another text, and not a better try at the same one."""
    chosen = {
        "--task": flags.get("task") == "translate" and "translate",
        "--audio-track": flags.get("audio_track"),
        "--clip-timestamps": ",".join(f"{time:.10g}" for time in flags.get("clip_timestamps", ())),
    }
    return " ".join(f"{flag} {value}" for flag, value in chosen.items() if value)


def deliver(outputs: Outputs, source: Input, transcript: Transcript, is_one_of_many: bool = False) -> None:
    warn_of(transcript)
    show(outputs.write(source, transcript, is_one_of_many))


def warn_of(transcript: Transcript) -> None:
    for warning in transcript.warnings:
        say(f"warning: {warning}")


def _formats(text: str) -> list[str]:
    names = [name.strip().lower() for name in text.split(",")]
    for name in names:
        if name not in (*ALL_FORMATS, "all"):
            raise argparse.ArgumentTypeError(f"unknown format {name!r}{suggestion(name, ALL_FORMATS)}")
    return names
