"""`asr transcribe`."""

import argparse
import math
from collections import deque
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from asr.cli.console import OutputLost, audio_progress, say, show
from asr.cli.outputs import add_output_flags, deliver, outputs_of, warn_of
from asr.cli.shared import (
    add_model_flags,
    add_speaker_flags,
    add_style_flags,
    add_track_flag,
    decoding_options,
    load_from_flags,
    recording_of,
)
from asr.cluster import Cluster
from asr.errors import AsrError, UsageError
from asr.output.formats import one_line, timestamp
from asr.output.paths import Input, list_inputs
from asr.output.writer import Outputs, heading
from asr.transcribe.options import TASKS, Options
from asr.transcript import Segment, Transcript

if TYPE_CHECKING:
    from asr.audio.recording import Recording

_LONG_SECONDS = 120  # a shorter recording is done so soon that printing its start early would only slow it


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
    parser.add_argument("--clip-timestamps", type=_times, default=(), metavar="S,E,…", help="only these seconds")
    parser.add_argument("--verbose", action="store_true", help="with --output-dir, also print segments as they come")
    add_style_flags(parser)
    add_track_flag(parser)
    add_speaker_flags(parser)
    add_output_flags(parser, "txt")
    add_model_flags(parser)
    parser.set_defaults(run=run)


def run(flags: argparse.Namespace) -> int:
    options = decoding_options(flags)
    outputs = outputs_of(flags, flags.word_timestamps, bool(options.speakers))
    for is_wrong, reason in (
        (
            flags.n_best and "json" not in outputs.formats,
            "--n-best writes its alternatives in json, so it needs --output-format json",
        ),
        (flags.skip_existing and flags.output_dir is None, "--skip-existing needs --output-dir"),
        ("rttm" in outputs.formats and not (options.speakers or options.separate_channels), "rttm needs --speakers"),
    ):
        if is_wrong:
            raise UsageError(reason)
    inputs, failures = list_inputs(flags.audio)
    cluster, is_one_of_many = Cluster.from_environment(), len(inputs) > 1
    inputs, failures = list(cluster.shard(inputs)), list(cluster.shard(failures))
    for failure in failures:
        say(failure)
    to_do = [source for source in inputs if not (flags.skip_existing and outputs.is_done(source))]
    if len(to_do) < len(inputs):
        say(f"skipped {len(inputs) - len(to_do)} of {len(inputs)} inputs, which are already done")
    # Several processes must not print between each other's lines.
    prints_segments = flags.verbose if outputs.folder else outputs.formats == ["txt"] and cluster.world_size == 1
    delivery = _Delivery(to_do, outputs, is_one_of_many, prints_segments)
    # torchrun ends every process as soon as one fails, so each waits for the others before it says so.
    with cluster.connected():
        if to_do:
            _transcribe(to_do, options, flags, delivery)
        return int(any(cluster.all_gather(delivery.has_failed or bool(failures))))


def _transcribe(inputs: Sequence[Input], options: Options, flags: argparse.Namespace, delivery: "_Delivery") -> None:
    model = load_from_flags(flags)

    from asr.transcribe.schedule import Schedule

    recordings = [recording_of(source.path, options.audio_track) for source in inputs]
    is_eager = delivery.prints_segments and not options.speakers and _is_long(recordings[0])
    with audio_progress(recordings) as progress:
        schedule = Schedule(model, options, progress, math.inf if is_eager else 0)
        try:
            for event in schedule.events(recordings):
                delivery.take(event)
        except KeyboardInterrupt:
            for transcript, is_whole in schedule.unfinished():
                delivery.salvage(transcript, is_whole)
            raise


def _is_long(recording: "Recording") -> bool:
    with suppress(AsrError):
        return (seconds := recording.declared_seconds()) is None or seconds > _LONG_SECONDS
    return False


def _times(text: str) -> tuple[float, ...]:
    try:
        return tuple(float(each) for each in text.split(",") if each.strip())
    except ValueError as error:
        raise argparse.ArgumentTypeError("must be seconds with commas between them, as 10,25.5") from error


class _Delivery:
    """Prints or writes what comes of each input, in order."""

    def __init__(self, inputs: Sequence[Input], outputs: Outputs, is_one_of_many: bool, prints_segments: bool) -> None:
        self._waiting, self._outputs, self._is_one_of_many = deque(inputs), outputs, is_one_of_many
        self.prints_segments, self.has_failed = prints_segments, False
        self._printed: int | None = None  # segments of the foremost input, once its heading is out

    def take(self, event: Segment | Transcript | AsrError) -> None:
        if isinstance(event, Segment):
            return self._print([event])
        try:
            if isinstance(event, AsrError):
                raise event
            self._print(event.segments[self._printed or 0 :])
            if self.prints_segments and not self._outputs.folder:
                warn_of(event)
            else:
                deliver(self._outputs, self._waiting[0], event, self._is_one_of_many)
        except AsrError as error:
            say(str(error))
            self.has_failed = True
        self._waiting.popleft()
        self._printed = None

    def salvage(self, transcript: Transcript, is_whole: bool) -> None:
        """After Ctrl-C. A part gets another name, so that it replaces nothing and is never taken for the whole."""
        if not self._waiting:
            return
        source = self._waiting[0]
        if not (is_whole or transcript.segments):
            self._waiting.popleft()
            return
        if not is_whole:
            self._waiting[0] = source._replace(stem=source.stem.with_name(f"{source.stem.name}.partial"))
            kept = "".join(f"; see {path}" for path in self._outputs.paths(self._waiting[0])[:1])
            say(f"{source.path}: not finished; its text goes up to {timestamp(transcript.segments[-1].end)}{kept}")
        self.take(replace(transcript, warnings=transcript.warnings * is_whole))

    def _print(self, segments: Sequence[Segment]) -> None:
        if not self.prints_segments:
            return
        if self._printed is None and self._is_one_of_many:
            self._show(heading(self._waiting[0]))
        self._printed = (self._printed or 0) + len(segments)
        for each in segments:
            start, end = (timestamp(time).removeprefix("00:") for time in (each.start, each.end))
            self._show(f"[{start} --> {end}]  " * bool(self._outputs.folder) + f"{one_line(each)}\n")

    def _show(self, text: str) -> None:
        """The files are wanted even if no one reads along any more."""
        with suppress(OutputLost) if self._outputs.folder else nullcontext():
            show(text)
