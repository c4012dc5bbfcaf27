"""`asr download`."""

import argparse
from pathlib import Path
from typing import Any

from asr.cli.console import say, show
from asr.cli.shared import add_machine_flags
from asr.errors import AsrError
from asr.families.hub import locate

_SPEAKERS = "speakers"
_DEFAULTS = ("small", "base", _SPEAKERS)  # what the commands use unless they are given a model


def register(commands: Any) -> None:
    parser = commands.add_parser("download", help="fetch and prepare models now, to work offline later")
    meaning = f"a name, hub id or folder, or {_SPEAKERS} for the speaker encoder (default: {' '.join(_DEFAULTS)})"
    parser.add_argument("models", nargs="*", metavar="MODEL", help=meaning)
    add_machine_flags(parser)
    parser.set_defaults(run=run)


def run(flags: argparse.Namespace) -> int:
    status = 0
    for name in dict.fromkeys(flags.models or _DEFAULTS):
        try:
            show(f"{name}: ready, in {_prepared(name, flags)}\n")
        except AsrError as error:
            say(str(error))
            status = max(status, error.exit_status)
    return status


def _prepared(name: str, flags: argparse.Namespace) -> Path:
    if name == _SPEAKERS:
        from asr.speakers.download import locate_speaker_model

        return locate_speaker_model(None)
    folder = locate(name)

    from asr.recognizer import load_for_inference

    # Loading builds and times the kernels, packs the weights, and fetches any file that the model borrows.
    load_for_inference(folder, flags.device, flags.precision, flags.threads)
    return folder
