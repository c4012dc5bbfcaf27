"""The flags that several commands have."""

import argparse
import csv
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from asr.cli.process import without_collecting
from asr.errors import AsrError, UsageError
from asr.families import AUTO, family_of, model_names
from asr.families.hub import locate
from asr.files import numbered_lines
from asr.output.paths import STDIN, Input, list_inputs
from asr.speakers.names import SpeakerNames
from asr.text.languages import LANGUAGE_NAMES, language_code
from asr.transcribe.options import PRECISIONS, Options, check_device, options_from

if TYPE_CHECKING:
    from asr.audio.recording import Recording
    from asr.families.model_set import ModelSet

MAX_THREADS = 1024


def add_machine_flags(parser: argparse.ArgumentParser, precisions: Sequence[str] = PRECISIONS) -> None:
    parser.add_argument(
        "--device", type=check_device, default="auto", metavar="D", help="auto (default), cpu, cuda, cuda:N or mps"
    )
    threads = "CPU threads (default: one for each core)"
    parser.add_argument("--threads", type=whole_number(1, MAX_THREADS), metavar="N", help=threads)
    parser.add_argument("--precision", choices=precisions, default="auto", help="auto (default) suits the machine")


def add_model_flags(parser: argparse.ArgumentParser, default_model: str = AUTO) -> None:
    names = ", ".join([f"{AUTO} (the best for each language)", *model_names()])
    models = f"{names}, a hub id or a folder (default: {default_model})"
    parser.add_argument("--model", default=default_model, metavar="NAME|DIR", help=models)
    add_decoding_flags(parser)


def add_decoding_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--language",
        metavar="L",
        help="a code, tag or name, such as en, pt-BR or German (default: detected, and followed if it changes)",
    )
    parser.add_argument("--beam-size", type=int, metavar="N", help="1 is greedy (default: the model's own)")
    parser.add_argument("--hotwords", type=Path, metavar="FILE", help="words or phrases to favour, one on each line")
    parser.add_argument("--lm", type=Path, metavar="FILE", help="a language model: plain text, or an ARPA file")
    parser.add_argument("--lm-weight", type=float, metavar="W", help="its weight (default: the model's own)")
    parser.add_argument(
        "--full-window", action="store_true", help="encode a whole padded window, with no shortcuts; slower"
    )
    add_machine_flags(parser)


def add_style_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--verbatim", action="store_true", help="keep fillers, stutters and spoken numbers")
    parser.add_argument("--replace", type=Path, metavar="FILE", help="your corrections, each as: heard => written")


def add_speaker_flags(parser: argparse.ArgumentParser, with_names: bool = True) -> None:
    group = parser.add_argument_group("speakers")
    group.add_argument("--speakers", type=_speakers, metavar="auto|N", help="label each word with who said it")
    group.add_argument("--speaker-model", metavar="FILE|ID", help="CAM++'s weights (default: downloaded once)")
    if with_names:
        add_names_flag(group)


def add_names_flag(parser: Any) -> None:
    meaning = "in order of first speech, as Ann,Bo; or by number or label, as 2=Bo"
    parser.add_argument("--speaker-names", type=_names, default=(), metavar="NAMES", help=meaning)


def add_track_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--audio-track", type=int, metavar="N", help="counted from 1 (default: the one a player plays)")


def _speakers(text: str) -> int | str:
    return int(text) if text.isdecimal() else text.lower()


def _names(text: str) -> SpeakerNames:
    """Quotes keep a comma inside a name."""
    names = next(csv.reader([" ".join(text.split())], delimiter=";" if ";" in text else ",", skipinitialspace=True))
    pairs = [name.partition("=") for name in names if name.strip()]
    if len({sign for _, sign, _ in pairs}) > 1:
        raise argparse.ArgumentTypeError("give all names in order, as Ann,Bo, or all by label, as 1=Ann,2=Bo")
    return {label: name for label, _, name in pairs} if "=" in text else names


def decoding_options(flags: argparse.Namespace) -> Options:
    """From those flags that the command has."""
    names = {field.name for field in fields(Options)} - {"hotwords"}
    options = options_from({name: value for name, value in vars(flags).items() if name in names})
    if options.speaker_model is not None:
        from asr.speakers.download import locate_speaker_model

        locate_speaker_model(options.speaker_model)
    if flags.lm is not None:  # now, so that a bad file is refused before a model is loaded
        from asr.text.ngram_files import load_language_model

        load_language_model(flags.lm)
    if flags.hotwords is None:
        return options
    try:
        return replace(options, hotwords=[line for _, line in numbered_lines(flags.hotwords)])
    except UsageError as error:
        raise UsageError(f"{flags.hotwords}: {error}") from error


def load_from_flags(flags: argparse.Namespace) -> "ModelSet":
    """A wrong model or language is refused before torch is imported."""
    folder = None if flags.model == AUTO else locate(flags.model)
    language_code(flags.language, family_of(folder).languages(folder) if folder else LANGUAGE_NAMES)
    with without_collecting():
        from asr.recognizer import loader_for

    return loader_for(flags.device, flags.precision, flags.threads).models(flags.model)


def single_input(argument: str) -> Input:
    if os.path.isdir(argument):
        raise UsageError(f"{argument}: is a folder; this command takes one file")
    inputs, failures = list_inputs([argument])
    if failures:
        raise AsrError(failures[0])
    return inputs[0]


def recording_of(path: str, track: int | None = None) -> "Recording":
    from asr.audio.recording import Recording

    return Recording(sys.stdin.buffer, name="stdin", track=track) if path == STDIN else Recording(path, track=track)


def whole_number(least: int, most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not (text.isdecimal() and least <= int(text) <= most):
            raise argparse.ArgumentTypeError(f"must be from {least} to {most}")
        return int(text)

    return parse
