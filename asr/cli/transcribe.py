"""`asr transcribe`."""

import argparse
import json
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from asr.cli.console import audio_progress, say
from asr.cli.shared import add_model_flags, decoding_options, load_recognizer
from asr.errors import AsrError, UsageError, suggestion
from asr.files import check_writable, write_text
from asr.train.cluster import Cluster
from asr.transcribe.formats import FORMATS
from asr.transcribe.options import TASKS, Options
from asr.transcribe.paths import STDIN, Input, list_inputs
from asr.transcribe.transcript import Transcript


def register(commands: Any) -> None:
    parser = commands.add_parser("transcribe", help="turn audio or video files into text")
    parser.add_argument("audio", nargs="+", metavar="AUDIO", help="a file, a folder, or - for standard input")
    parser.add_argument("--task", choices=TASKS, default="transcribe", help="translate gives English")
    parser.add_argument("--initial-prompt", metavar="TEXT", help="text whose style and spellings every window follows")
    parser.add_argument("--temperature", type=float, default=0.0, metavar="T", help="above 0, sample and do not search")
    parser.add_argument("--output-dir", type=Path, metavar="DIR", help="write DIR/<stem>.<format> and print nothing")
    formats = f"{','.join(FORMATS)} or all (default: txt)"
    parser.add_argument("--output-format", type=_formats, default=["txt"], metavar="F", help=formats)
    add_model_flags(parser)
    parser.set_defaults(run=run)


def run(flags: argparse.Namespace) -> int:
    options = decoding_options(flags)
    options = replace(options, task=flags.task, initial_prompt=flags.initial_prompt, temperature=flags.temperature)
    if flags.output_dir is not None:
        check_writable(flags.output_dir)
    elif len(flags.output_format) > 1:
        raise UsageError("several output formats need --output-dir")
    inputs, failures = list_inputs(flags.audio)
    cluster, is_one_of_many = Cluster.from_environment(), len(inputs) > 1
    inputs, failures = list(cluster.share(inputs)), list(cluster.share(failures))
    for failure in failures:
        say(failure)
    # torchrun ends every process as soon as one fails, so each waits for the others before it says so.
    with cluster.connected():
        has_failed = (bool(inputs) and _transcribe(inputs, options, flags, is_one_of_many)) or bool(failures)
        return int(any(cluster.gather(has_failed)))


def _transcribe(inputs: list[Input], options: Options, flags: argparse.Namespace, is_one_of_many: bool) -> bool:
    """Returns whether any input failed."""
    recognizer = load_recognizer(flags)

    from asr.audio.recording import Recording
    from asr.transcribe.recognizer import transcribe_each

    recordings = [Recording(sys.stdin.buffer, name="stdin") if i.path == STDIN else Recording(i.path) for i in inputs]
    has_failed = False
    with audio_progress(recordings) as progress:
        for source, result in zip(inputs, transcribe_each(recognizer, recordings, options, progress), strict=True):
            try:
                if isinstance(result, AsrError):
                    raise result
                _deliver(source, result, flags, is_one_of_many)
            except AsrError as error:
                say(str(error))
                has_failed = True
    return has_failed


def _deliver(source: Input, transcript: Transcript, flags: argparse.Namespace, is_one_of_many: bool) -> None:
    for warning in transcript.warnings:
        say(f"warning: {warning}")
    for name in flags.output_format:
        text = FORMATS[name](transcript)
        if flags.output_dir is not None:
            write_text(flags.output_dir / f"{source.stem}.{name}", text)
            continue
        if is_one_of_many and name == "json":
            text = json.dumps({"file": source.path, **json.loads(text)}, ensure_ascii=False) + "\n"
        elif is_one_of_many:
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
