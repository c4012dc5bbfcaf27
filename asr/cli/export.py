"""`asr export`."""

import argparse
from pathlib import Path
from typing import Any

from asr.cli.console import say
from asr.errors import AsrError, CannotExport, UsageError
from asr.families import load_model
from asr.families.base.family import CARD_FILE
from asr.families.hub import locate
from asr.files import check_writable, is_occupied, read_text, write_text

_FORMATS = {"hf": lambda model, out: model.export(out), "onnx": lambda model, out: model.export_onnx(out)}


def register(commands: Any) -> None:
    parser = commands.add_parser("export", help="write a trained model for other programs")
    parser.add_argument("model", metavar="RUN", help="the --out folder of asr train, or one of its checkpoints")
    kinds = "hf (the default): Hugging Face's layout, for a fine-tuned model; onnx: for one that was trained here"
    parser.add_argument("--format", choices=_FORMATS, default="hf", help=kinds)
    parser.add_argument("--out", type=Path, metavar="DIR", help="new or empty (default: RUN-FORMAT, in this folder)")
    parser.set_defaults(run=run)


def run(flags: argparse.Namespace) -> int:
    out = flags.out or Path(f"{Path(flags.model).resolve().name.removesuffix('.safetensors')}-{flags.format}")
    if is_occupied(out):
        raise UsageError(f"{out}: is not empty; choose another --out")
    model, was_there = load_model(source := locate(flags.model)), out.exists()
    check_writable(out)
    try:
        _FORMATS[flags.format](model, out)
    except CannotExport as error:
        if not was_there:
            out.rmdir()
        raise AsrError(f"{source}: cannot be exported: {error}") from error
    if (source / CARD_FILE).is_file():
        write_text(out / CARD_FILE, read_text(source / CARD_FILE))
    if not flags.out:
        say(f"wrote {out}")
    return 0
