"""`asr transcribe`."""

import argparse
from dataclasses import replace
from typing import Any

from asr.cli.console import audio_progress, say
from asr.cli.outputs import add_output_flags, deliver, outputs_of
from asr.cli.shared import add_model_flags, decoding_options, load_from_flags, recording_of
from asr.cluster import Cluster
from asr.errors import AsrError, UsageError
from asr.output.paths import Input, list_inputs
from asr.output.writer import Outputs
from asr.transcribe.options import TASKS, Callbacks, Options


def register(commands: Any) -> None:
    parser = commands.add_parser("transcribe", help="turn audio or video files into text")
    parser.add_argument("audio", nargs="+", metavar="AUDIO", help="a file, a folder, or - for standard input")
    parser.add_argument("--task", choices=TASKS, default="transcribe", help="translate gives English")
    parser.add_argument("--initial-prompt", metavar="TEXT", help="text whose style and spellings every window follows")
    parser.add_argument("--temperature", type=float, default=0.0, metavar="T", help="above 0, sample and do not search")
    parser.add_argument("--word-timestamps", action="store_true", help="put each word's times and confidence in json")
    parser.add_argument("--n-best", type=int, metavar="N", help="put up to N alternative texts, with scores, in json")
    parser.add_argument("--separate-channels", action="store_true", help="transcribe each channel, as of a call")
    parser.add_argument("--skip-existing", action="store_true", help="skip inputs whose outputs are up to date")
    add_output_flags(parser, "txt")
    add_model_flags(parser)
    parser.set_defaults(run=run)


def run(flags: argparse.Namespace) -> int:
    if flags.n_best and "json" not in flags.output_format:
        raise UsageError("--n-best writes its alternatives in json, so it needs --output-format json")
    names = "task", "initial_prompt", "temperature", "separate_channels", "n_best"
    own = {name: getattr(flags, name) for name in names}
    options, outputs = replace(decoding_options(flags), **own), outputs_of(flags, flags.word_timestamps)
    if flags.skip_existing and flags.output_dir is None:
        raise UsageError("--skip-existing needs --output-dir")
    inputs, failures = list_inputs(flags.audio)
    cluster, is_one_of_many = Cluster.from_environment(), len(inputs) > 1
    inputs, failures = list(cluster.shard(inputs)), list(cluster.shard(failures))
    for failure in failures:
        say(failure)
    to_do = [source for source in inputs if not (flags.skip_existing and outputs.is_done(source))]
    if len(to_do) < len(inputs):
        say(f"skipped {len(inputs) - len(to_do)} of {len(inputs)} inputs, which are already done")
    # torchrun ends every process as soon as one fails, so each waits for the others before it says so.
    with cluster.connected():
        has_failed = (bool(to_do) and _transcribe(to_do, options, flags, outputs, is_one_of_many)) or bool(failures)
        return int(any(cluster.all_gather(has_failed)))


def _transcribe(
    inputs: list[Input], options: Options, flags: argparse.Namespace, outputs: Outputs, is_one_of_many: bool
) -> bool:
    """Returns whether any input failed."""
    model = load_from_flags(flags)

    from asr.transcribe.batching import BatchTranscriber

    recordings, has_failed = [recording_of(source.path) for source in inputs], False
    with audio_progress(recordings) as progress:
        results = BatchTranscriber(model, options, Callbacks(progress)).transcribe(recordings)
        for source, result in zip(inputs, results, strict=True):
            try:
                if isinstance(result, AsrError):
                    raise result
                deliver(outputs, source, result, is_one_of_many)
            except AsrError as error:
                say(str(error))
                has_failed = True
    return has_failed
