"""`asr align`."""

import argparse
from pathlib import Path
from typing import Any

from asr.cli.console import audio_progress, say
from asr.cli.outputs import add_output_flags, deliver, outputs_of
from asr.cli.shared import (
    add_model_flags,
    add_speaker_flags,
    add_track_flag,
    decoding_options,
    load_from_flags,
    recording_of,
    single_input,
)
from asr.errors import AsrError, UsageError
from asr.files import read_text
from asr.output.formats import timestamp


def register(commands: Any) -> None:
    parser = commands.add_parser("align", help="time a text that you already have, and check it against the audio")
    parser.add_argument("audio", metavar="AUDIO", help="a file, or - for standard input")
    parser.add_argument("text", type=Path, metavar="TEXT_FILE", help="plain text, or subtitles")
    parser.add_argument("--keep-lines", action="store_true", help="each line or cue of the text stays one cue")
    add_track_flag(parser)
    add_speaker_flags(parser)
    add_output_flags(parser, "ctm")
    add_model_flags(parser)
    parser.set_defaults(run=run)


def run(flags: argparse.Namespace) -> int:
    from asr.text.scripts import written_words

    options, source = decoding_options(flags), single_input(flags.audio)
    try:
        written = written_words(read_text(flags.text))
    except UsageError as error:
        raise AsrError(f"{flags.text}: {error}") from error
    outputs = outputs_of(flags, True, bool(options.speakers or any(word.speaker for word in written)))
    if any(path.exists() and path.samefile(flags.text) for path in outputs.paths(source)):
        raise UsageError(f"{flags.text}: an output would replace it; choose another --output-dir")
    model = load_from_flags(flags)

    from asr.align_text.aligner import align

    recording = recording_of(source.path, options.audio_track)
    with audio_progress([recording]) as progress:
        transcript = align(model, options, recording, written, progress, flags.keep_lines).transcript
    for each in transcript.disagreements:
        say(f"{flags.text}:{each.line}: at {timestamp(each.start)}, {each}")
    deliver(outputs, source, transcript)
    return 0
