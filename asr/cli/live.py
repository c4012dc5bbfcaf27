"""`asr live`."""

import argparse
import json
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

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
from asr.transcribe.options import Options
from asr.transcript import Word

if TYPE_CHECKING:
    from asr.audio.containers import Block


def register(commands: Any) -> None:
    parser = commands.add_parser("live", help="print words as they are spoken, from the microphone, a pipe or a file")
    source = "- for standard input, or a file, which is fed without waiting (default: the microphone)"
    parser.add_argument("audio", metavar="AUDIO", nargs="?", help=source)
    parser.add_argument("--jsonl", action="store_true", help="print an object for each word, with its times")
    parser.add_argument("--raw-rate", type=int, metavar="HZ", help="standard input is bare 16-bit mono samples")
    add_style_flags(parser)
    add_track_flag(parser)
    add_model_flags(parser)
    parser.set_defaults(run=run)


def run(flags: argparse.Namespace) -> int:
    from asr.audio.microphone import microphone
    from asr.audio.pipe import Pipe, as_blocks
    from asr.audio.recording import MAX_RATE, MIN_RATE

    options, path = decoding_options(flags), None if flags.audio is None else single_input(flags.audio).path
    if flags.raw_rate is not None and not (path == STDIN and MIN_RATE <= flags.raw_rate <= MAX_RATE):
        raise UsageError(f"--raw-rate is for standard input, and must be from {MIN_RATE} to {MAX_RATE}")
    if flags.audio_track and path in (STDIN, None):
        raise UsageError(f"--audio-track is for a file, and not for {'standard input' if path else 'the microphone'}")
    # Each is opened before the model loads, so that nothing said meanwhile is lost.
    if path is None:
        with microphone() as blocks:
            say("listening to the microphone; Ctrl-C stops")
            _caption(blocks, flags, options, realtime=True)
    elif path == STDIN:
        _caption(Pipe(sys.stdin.buffer).blocks(flags.raw_rate), flags, options, realtime=True)
    else:
        _caption(as_blocks(recording := recording_of(path, flags.audio_track)), flags, options, realtime=False)
        for warning in recording.warnings:
            say(f"warning: {warning}")
    return 0


def _caption(blocks: Iterator["Block"], flags: argparse.Namespace, options: Options, realtime: bool) -> None:
    from asr.audio.pipe import in_tenths
    from asr.streaming.stream import Stream

    stream = Stream(load_from_flags(flags), options, realtime)
    printer, received, was_behind = _Printer(flags.jsonl), 0.0, False
    try:
        with suppress(KeyboardInterrupt):  # the usual way to stop a microphone
            for samples, rate in in_tenths(blocks):
                update, received = stream.feed(samples, rate), received + len(samples) / rate
                printer.write(update.words, received, update.ends_utterance)
                if update.is_behind and not was_behind:
                    say("falling behind, so taking larger steps; no audio is dropped")
                was_behind = was_behind or update.is_behind
    finally:  # what was heard before a fault still counts
        printer.write(stream.finish().words, received, ends_line=True)
    for warning in stream.transcript.warnings:
        say(f"warning: {warning}")


class _Printer:
    def __init__(self, as_json: bool) -> None:
        self._as_json, self._is_line_open = as_json, False

    def write(self, words: list[Word], received: float, ends_line: bool) -> None:
        text = ""
        for word in words:
            if self._as_json:
                row = {"word": word.word, "start": word.start, "end": word.end, "committed_at": round(received, 3)}
                text += json.dumps(row, ensure_ascii=False) + "\n"
                continue
            text += (word.word if self._is_line_open else word.word.lstrip()) + "\n" * ends_sentence(word.word)
            self._is_line_open = not ends_sentence(word.word)
        show(text + "\n" * (ends_line and self._is_line_open))
        self._is_line_open &= not ends_line
