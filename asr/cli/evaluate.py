"""`asr eval`."""

import argparse
import json
from pathlib import Path
from typing import Any

from asr.cli.console import audio_progress, say
from asr.cli.shared import add_model_flags, load_recognizer
from asr.files import check_writable
from asr.transcribe.options import Options


def register(commands: Any) -> None:
    parser = commands.add_parser("eval", help="score a model on a corpus")
    parser.add_argument("data", type=Path, metavar="DATA", help="a corpus folder, manifest or sheet")
    parser.add_argument("--json", action="store_true", help="print one JSON object, with rates as fractions")
    parser.add_argument("--output-dir", type=Path, metavar="DIR", help="write summary.json and utterances.jsonl")
    add_model_flags(parser)
    parser.set_defaults(run=run)


def run(flags: argparse.Namespace) -> int:
    from asr.data.corpus import read_corpus

    options = Options(language=flags.language, beam_size=flags.beam_size, full_window=flags.full_window)
    if flags.output_dir is not None:
        check_writable(flags.output_dir)
    faults: list[str] = []
    utterances = read_corpus(flags.data, faults)
    for fault in faults:
        say(fault)
    if not utterances:
        return 1
    recognizer = load_recognizer(flags)

    from asr.train.evaluation import evaluate

    with audio_progress([utterance.recording() for utterance in utterances]) as progress:
        evaluation = evaluate(recognizer, utterances, options, progress)
    for line in [*(f"warning: {warning}" for warning in evaluation.warnings), *evaluation.failures]:
        say(line)
    if not evaluation.scored:
        return 1
    evaluation.failures.extend(faults)
    print(json.dumps(evaluation.summary()) if flags.json else evaluation.describe())
    if flags.output_dir is not None:
        evaluation.write(flags.output_dir)
    return int(bool(evaluation.failures))
