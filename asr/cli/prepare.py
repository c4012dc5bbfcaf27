"""`asr prepare`."""

import argparse
from copy import copy
from pathlib import Path
from typing import TYPE_CHECKING, Any

from asr.cli.console import audio_progress, say, show
from asr.cli.shared import add_model_flags, decoding_options, load_from_flags, recording_of, whole_number
from asr.errors import AsrError, UsageError, quoted
from asr.families import AUTO
from asr.families.hub import locate
from asr.files import check_writable, find_files, is_occupied, write_text

if TYPE_CHECKING:
    from asr.data.long_recordings import LongRecording
    from asr.prepare.recordings import Prepared

_MARKER = ".prepared"  # in a folder that this command made, and may so write in again
_POOR_SHARE = 0.25  # of a recording that was kept


def register(commands: Any) -> None:
    parser = commands.add_parser("prepare", help="cut long recordings and their texts into a corpus to train on")
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="recordings, each beside a .txt, .srt or .vtt")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="new or empty, or this corpus's own")
    parser.add_argument("--label", metavar="NAME|DIR", help="a strong model to label the recordings that have no text")
    held_out = "the share of the clips that is held out (default: 5)"
    parser.add_argument("--dev-percent", type=whole_number(1, 50), default=5, metavar="N", help=held_out)
    add_model_flags(parser, "base")
    parser.set_defaults(run=run)


def run(flags: argparse.Namespace) -> int:
    sources, failures = _sources(flags)
    recordings = _prepare([each for each in sources if each.text], flags, failures)
    labelling = copy(flags)
    labelling.model = flags.label
    recordings += _prepare([each for each in sources if not each.text], labelling, failures)

    from asr.prepare.corpus import write_manifests
    from asr.prepare.report import as_html, summary

    report = flags.out / "report.html"
    write_text(report, as_html(recordings, failures, f"{flags.folder} as a corpus"))
    splits = write_manifests(sorted(recordings, key=lambda each: each.name), flags.out, flags.dev_percent / 100)
    if not all(splits.values()):
        raise AsrError(f"{flags.folder}: too little matches its text to train on; see {report}")
    show(f"{summary(recordings)}: {len(splits['train'])} to train on, {len(splits['dev'])} held out\n")
    show(f"hear what was left out: {report}\n")
    show(f"next: asr train finetune/base --data {quoted(flags.out)} --out runs/mine\n")
    return int(bool(failures))


def _sources(flags: argparse.Namespace) -> tuple[list["LongRecording"], list[str]]:
    """Those that can be used, and a line for each that cannot. Makes the output folder."""
    from asr.data.long_recordings import pair_recordings

    folder, out = flags.folder, flags.out.resolve()
    if not folder.is_dir():
        raise UsageError(f"{folder}: {'is not a folder' if folder.exists() else 'no such folder'}")
    if folder.resolve().is_relative_to(out) or (is_occupied(out) and not (out / _MARKER).exists()):
        raise UsageError(f"{flags.out}: is not empty, and holds no prepared corpus; choose another --out")
    found, strays = pair_recordings(
        folder, (path for path in find_files(folder) if not path.resolve().is_relative_to(out))
    )
    if not found:
        raise AsrError(f"{folder}: holds no recordings")
    unlabelled = "has no .txt, .srt or .vtt beside it; add one, or let a model write it with --label MODEL"
    faults = [each.fault or (None if each.text or flags.label else f"{each.audio}: {unlabelled}") for each in found]
    failures = list(filter(None, faults))
    if all(faults):
        raise AsrError("\n".join(failures))
    for line in [*failures, *(f"warning: {path}: has no recording of its name beside it" for path in strays)]:
        say(line)
    if flags.label and flags.label != AUTO:
        locate(flags.label)
    check_writable(out)
    write_text(out / _MARKER, "")
    return [each for each, fault in zip(found, faults, strict=True) if not fault], failures


def _prepare(sources: list["LongRecording"], flags: argparse.Namespace, failures: list[str]) -> list["Prepared"]:
    from asr.prepare.recordings import Preparer
    from asr.prepare.report import summary

    options, model, recordings = decoding_options(flags), None, []
    for source in sources:
        preparer = Preparer(source, flags.out, flags.model, options)
        prepared = preparer.earlier()
        model = model or (None if prepared else load_from_flags(flags))
        try:
            if not prepared and model:
                with audio_progress([recording_of(str(source.audio))]) as progress:
                    prepared = preparer.prepare(model, progress)
        except UsageError:
            raise
        except AsrError as error:
            failures.append(str(error))
            say(str(error))
        if prepared:
            is_poor = source.text and prepared.kept_seconds < _POOR_SHARE * prepared.seconds
            doubt = f"; is {source.text} its text? If so, try --language, or a larger --model" if is_poor else ""
            for line in [
                *(f"warning: {each}" for each in prepared.warnings),
                f"{source.audio}: {summary([prepared])}{doubt}",
            ]:
                say(line)
            recordings.append(prepared)
    return recordings
