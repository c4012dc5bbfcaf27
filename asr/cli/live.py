"""`asr live`."""

import argparse
import json
import sys
from contextlib import suppress
from typing import Any

from asr.cli.console import say, show
from asr.cli.shared import (
    add_model_flags,
    add_style_flags,
    add_track_flag,
    decoding_options,
    load_from_flags,
    recording_of,
    single_input,
)
from asr.errors import UsageError
from asr.output.paths import STDIN
from asr.text.punctuation import ends_sentence
from asr.transcript import Word


def register(commands: Any) -> None:
    parser = commands.add_parser("live", help="print words as they are spoken, from a pipe or a file")
    parser.add_argument("audio", metavar="AUDIO", help="- for standard input, or a file, which is fed without waiting")
    parser.add_argument("--jsonl", action="store_true", help="print an object for each word, with its times")
    parser.add_argument("--raw-rate", type=int, metavar="HZ", help="standard input is bare 16-bit mono samples")
    add_style_flags(parser)
    add_track_flag(parser)
    add_model_flags(parser)
    parser.set_defaults(run=run)


def run(flags: argparse.Namespace) -> int:
    from asr.audio.pipe import Pipe, as_blocks, in_tenths
    from asr.audio.recording import MAX_RATE, MIN_RATE

    options, source = decoding_options(flags), single_input(flags.audio)
    if flags.raw_rate is not None and not (source.path == STDIN and MIN_RATE <= flags.raw_rate <= MAX_RATE):
        raise UsageError(f"--raw-rate is for standard input, and must be from {MIN_RATE} to {MAX_RATE}")
    if flags.audio_track and source.path == STDIN:
        raise UsageError("--audio-track is for a file, and not for standard input")
    recording, is_pipe = recording_of(source.path, flags.audio_track), source.path == STDIN
    # The pipe is opened before the model loads, so that nothing said meanwhile is lost.
    blocks = Pipe(sys.stdin.buffer).blocks(flags.raw_rate) if is_pipe else as_blocks(recording)
    model = load_from_flags(flags)

    from asr.streaming.stream import Stream

    stream = Stream(model, options, realtime=is_pipe)
    printer, received, was_behind = _Printer(flags.jsonl), 0.0, False
    try:
        with suppress(KeyboardInterrupt):  # the usual way to stop a microphone
            for samples, rate in in_tenths(blocks):
                update, received = stream.feed(samples, rate), received + len(samples) / rate
                printer.write(update.words, received)
                if update.is_behind and not was_behind:
                    say("falling behind, so taking larger steps; no audio is dropped")
                was_behind = was_behind or update.is_behind
    finally:  # what was heard before a fault still counts
        printer.write(stream.finish().words, received, is_last=True)
    for warning in [*recording.warnings, *stream.transcript.warnings]:
        say(f"warning: {warning}")
    return 0


class _Printer:
    def __init__(self, as_json: bool) -> None:
        self._as_json, self._is_line_open = as_json, False

    def write(self, words: list[Word], received: float, is_last: bool = False) -> None:
        text = ""
        for word in words:
            if self._as_json:
                row = {"word": word.word, "start": word.start, "end": word.end, "committed_at": round(received, 3)}
                text += json.dumps(row, ensure_ascii=False) + "\n"
                continue
            text += (word.word if self._is_line_open else word.word.lstrip()) + "\n" * ends_sentence(word.word)
            self._is_line_open = not ends_sentence(word.word)
        show(text + "\n" * (is_last and self._is_line_open))
