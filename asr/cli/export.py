"""`asr export`."""

import argparse
from pathlib import Path
from typing import Any

from asr.errors import AsrError, CannotExport, UsageError
from asr.families import load_model
from asr.families.hub import locate
from asr.files import is_occupied


def register(commands: Any) -> None:
    parser = commands.add_parser("export", help="write a fine-tuned model in the Hugging Face layout")
    parser.add_argument("model", metavar="MODEL_DIR", help="the --out folder of asr train")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="new or empty")
    parser.set_defaults(run=run)


def run(flags: argparse.Namespace) -> int:
    if is_occupied(flags.out):
        raise UsageError(f"{flags.out}: is not empty; choose another --out")
    source = locate(flags.model)
    try:
        load_model(source).export(flags.out)
    except CannotExport as error:
        raise AsrError(f"{source}: cannot be exported: {error}") from error
    return 0
