"""`asr eval`."""

import argparse
import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from asr.cli.console import audio_progress, say, show
from asr.cli.shared import (
    add_model_flags,
    add_speaker_flags,
    add_style_flags,
    decoding_options,
    load_from_flags,
    recording_of,
)
from asr.cluster import Cluster
from asr.errors import AsrError, UsageError
from asr.files import check_writable, write_text
from asr.speakers.turns import Turn, speaker_turns
from asr.transcribe.options import Options


def register(commands: Any) -> None:
    parser = commands.add_parser("eval", help="score a model on a corpus")
    parser.add_argument(
        "data", type=Path, metavar="DATA", help="a corpus folder, manifest or sheet; or recordings with RTTM files"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object, with rates as fractions")
    parser.add_argument("--report", type=Path, metavar="FILE.html", help="write a page of the worst utterances")
    parser.add_argument("--output-dir", type=Path, metavar="DIR", help="write summary.json and utterances.jsonl")
    parser.add_argument(
        "--turns", type=Path, metavar="RTTM", help="score these turns, a file or a folder; decode nothing"
    )
    add_style_flags(parser)
    add_speaker_flags(parser, with_names=False)
    add_model_flags(parser)
    parser.set_defaults(run=run)


def run(flags: argparse.Namespace) -> int:
    from asr.data.corpus import read_corpus
    from asr.evaluate.diarization import rttm_files

    flags.speakers = flags.speakers or (flags.speaker_model and "auto")
    options = decoding_options(flags)
    for folder in filter(None, (flags.output_dir, flags.report and flags.report.parent)):
        check_writable(folder)
    if options.speakers or flags.turns or (rttm_files(flags.data) and not _has_texts(flags.data)):
        return _score_speakers(flags, replace(options, speakers=options.speakers or "auto"))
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
        evaluation = evaluate(model, utterances, options, cluster, progress)
    if not cluster.is_rank_zero:
        return 0
    for line in [*(f"warning: {warning}" for warning in evaluation.warnings), *evaluation.failures]:
        say(line)
    if not evaluation.scored:
        return 1
    evaluation.failures.extend(faults)
    show((json.dumps(evaluation.summary()) if flags.json else describe(evaluation.summary())) + "\n")
    if flags.output_dir is not None:
        evaluation.write(flags.output_dir)
    if flags.report is not None:
        write_text(flags.report, as_html(evaluation, f"{flags.model} on {flags.data}"))
    return int(bool(evaluation.failures))


def _has_texts(data: Path) -> bool:
    from asr.data.corpus import read_corpus

    with suppress(AsrError):
        return bool(read_corpus(data, []))
    return False


def _score_speakers(flags: argparse.Namespace, options: Options) -> int:
    from asr.evaluate.diarization import DiarizationErrors, diarization_errors, find_references, turns_by_name

    if flags.report:
        raise UsageError("--report is a page of word errors, and speakers are scored without words")
    if flags.turns:
        references, found = turns_by_name(flags.data), turns_by_name(flags.turns)
        if found.keys().isdisjoint(references):
            raise AsrError(f"{flags.turns}: has none of the recordings of {flags.data}")
    else:
        recordings = find_references(flags.data)
        references = {str(path): turns for path, turns in recordings.items()}
        found = dict(_found_turns(flags, options, list(references)))
    scores = {name: diarization_errors(turns, found.get(name, ())) for name, turns in references.items()}
    total = sum(scores.values(), DiarizationErrors())
    summary = total.summary() | {"recordings": {name: each.summary() for name, each in scores.items()}}
    lines = [f"{name}: {each}" for name, each in scores.items()] * (len(scores) > 1)
    show("\n".join([json.dumps(summary)] if flags.json else [*lines, str(total)]) + "\n")
    if flags.output_dir is not None:
        write_text(flags.output_dir / "summary.json", json.dumps(summary, indent=2) + "\n")
    return 0


def _found_turns(flags: argparse.Namespace, options: Options, paths: list[str]) -> Iterator[tuple[str, list[Turn]]]:
    model = load_from_flags(flags)

    from asr.transcribe.schedule import Schedule

    with audio_progress(recordings := list(map(recording_of, paths))) as progress:
        results = Schedule(model, options, progress).transcribe(recordings)
        for path, result in zip(paths, results, strict=True):
            if isinstance(result, AsrError):
                raise result
            yield path, speaker_turns(result)
