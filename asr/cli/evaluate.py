"""`asr eval`."""

import argparse
import json
from pathlib import Path
from typing import Any

from asr.cli.console import audio_progress, say
from asr.cli.shared import add_model_flags, decoding_options, load_from_flags
from asr.cluster import Cluster
from asr.files import check_writable, write_text
from asr.transcribe.options import Callbacks


def register(commands: Any) -> None:
    parser = commands.add_parser("eval", help="score a model on a corpus")
    parser.add_argument("data", type=Path, metavar="DATA", help="a corpus folder, manifest or sheet")
    parser.add_argument("--json", action="store_true", help="print one JSON object, with rates as fractions")
    parser.add_argument("--report", type=Path, metavar="FILE.html", help="write a page of the worst utterances")
    parser.add_argument("--output-dir", type=Path, metavar="DIR", help="write summary.json and utterances.jsonl")
    add_model_flags(parser)
    parser.set_defaults(run=run)


def run(flags: argparse.Namespace) -> int:
    from asr.data.corpus import read_corpus

    options = decoding_options(flags)
    for folder in filter(None, (flags.output_dir, flags.report and flags.report.parent)):
        check_writable(folder)
    cluster, faults = Cluster.from_environment(), list[str]()
    utterances = read_corpus(flags.data, faults)
    for fault in faults if cluster.is_rank_zero else ():
        say(fault)
    if not utterances:
        return 1
    model = load_from_flags(flags)

    from asr.evaluate.report import as_html
    from asr.evaluate.scoring import describe, evaluate

    recordings = [utterance.recording() for utterance in cluster.shard(utterances)]
    with cluster.connected(), audio_progress(recordings) as progress:
        evaluation = evaluate(model, utterances, options, cluster, Callbacks(progress))
    if not cluster.is_rank_zero:
        return 0
    for line in [*(f"warning: {warning}" for warning in evaluation.warnings), *evaluation.failures]:
        say(line)
    if not evaluation.scored:
        return 1
    evaluation.failures.extend(faults)
    print(json.dumps(evaluation.summary()) if flags.json else describe(evaluation.summary()))
    if flags.output_dir is not None:
        evaluation.write(flags.output_dir)
    if flags.report is not None:
        write_text(flags.report, as_html(evaluation, f"{flags.model} on {flags.data}"))
    return int(bool(evaluation.failures))
