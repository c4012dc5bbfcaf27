"""`asr convert`."""

import argparse
import os
from pathlib import Path
from typing import Any

from asr.cli.outputs import add_output_flags, deliver, outputs_of
from asr.cli.shared import add_names_flag
from asr.errors import UsageError
from asr.files import is_audio, read_json
from asr.output.paths import STDIN, Input
from asr.speakers.names import check_names, named


def register(commands: Any) -> None:
    parser = commands.add_parser("convert", help="write a saved json transcript in other formats, or with names")
    parser.add_argument("transcript", type=Path, metavar="FILE.json")
    parser.add_argument("--audio", type=Path, metavar="FILE", help="for html (default: the one beside the json)")
    parser.add_argument("--keep-lines", action="store_true", help="each segment stays one cue")
    add_names_flag(parser)
    add_output_flags(parser, "txt")
    parser.set_defaults(run=run)


def run(flags: argparse.Namespace) -> int:
    from asr.output.saved import transcript_from

    path = flags.transcript
    check_names(flags.speaker_names)
    if flags.audio and not flags.audio.is_file():
        raise UsageError(f"{flags.audio}: no such file")
    transcript = named(transcript_from(read_json(path), str(path)), flags.speaker_names)
    beside = (path.with_name(name) for name in sorted(os.listdir(path.parent)))
    audio = flags.audio or next(
        (each for each in beside if is_audio(each) and path.stem in (each.stem, each.name)), STDIN
    )
    deliver(outputs_of(flags, True, bool(transcript.speakers)), Input(str(audio), Path(path.stem)), transcript)
    return 0
