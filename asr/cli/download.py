"""`asr download`."""

import argparse
from pathlib import Path
from typing import Any

from asr.cli.console import say, show
from asr.cli.shared import add_machine_flags
from asr.errors import AsrError
from asr.families import AUTO, ROLES
from asr.families.hub import locate

_SPEAKERS = "speakers"
_DEFAULTS = (AUTO, _SPEAKERS)  # what the commands use unless they are given a model


def register(commands: Any) -> None:
    parser = commands.add_parser("download", help="fetch and prepare models now, to work offline later")
    meaning = f"a name, hub id or folder, or {_SPEAKERS} for the speaker encoder (default: {' '.join(_DEFAULTS)})"
    parser.add_argument("models", nargs="*", metavar="MODEL", help=meaning)
    add_machine_flags(parser)
    parser.set_defaults(run=run)


def run(flags: argparse.Namespace) -> int:
    status, of_auto = 0, [names[0] for names in ROLES.values()]
    for name in dict.fromkeys(it for each in flags.models or _DEFAULTS for it in (of_auto if each == AUTO else [each])):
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

    from asr.recognizer import loader_for

    # Loading builds and times the kernels, packs the weights, and fetches any file that the model borrows.
    loader_for(flags.device, flags.precision, flags.threads).load(folder)
    return folder
