"""Runs the CUDA tests, trains, and times training and decoding, with no network. Writes OUT/cuda.json as it goes."""

import argparse
import os
import signal
import sys
import tempfile
import time
from fnmatch import fnmatch
from pathlib import Path

from asr.errors import AsrError
from benchmarks.cuda_kit import wheels
from benchmarks.cuda_kit.job import Job
from benchmarks.cuda_kit.plan import ROOT, SETUP, Stage, is_in_toy_run, plan
from benchmarks.cuda_kit.report import Report
from benchmarks.cuda_kit.supervisor import run_stages


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="sh .cuda-kit/run", description=__doc__)
    parser.add_argument("out", type=Path, metavar="OUT", help="the folder for cuda.json, profile.txt and log.txt")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="cpu runs at toy size and length")
    parser.add_argument("--only", nargs="+", metavar="STAGE", help="names or patterns, such as 'decoding/*'")
    parser.add_argument("--seconds", type=float, default=570, help="for the whole run (default: %(default)s)")
    parser.add_argument("--kit", type=Path, required=True, help=argparse.SUPPRESS)
    return parser


def _environment(whole: Job) -> dict[str, str]:
    paths = [ROOT, whole.scratch / "site", os.environ.get("PYTHONPATH")]
    cores = os.cpu_count() or 1
    defaults = {
        # The untimed stages share the cores, and torch's threads spin while they wait for each other.
        "OMP_NUM_THREADS": str(max(1, cores // 8)),
        "TORCHINDUCTOR_COMPILE_THREADS": str(max(1, cores // 2)),
    }
    fixed = {"PYTHONPATH": os.pathsep.join(map(str, filter(None, paths))), "PYTHONUNBUFFERED": "1"}
    return defaults | dict(os.environ) | fixed | {"HF_HUB_OFFLINE": "1", "ASR_TEST_DEVICE": whole.device}


def main() -> None:
    began, parser = time.time(), _parser()
    flags = parser.parse_args()
    groups = plan(is_toy=flags.device == "cpu")
    names = [stage.name for group in groups for stage in group]
    for pattern in flags.only or ():
        if not any(fnmatch(name, pattern) for name in names):
            parser.error(f"no stage is called {pattern}; there are {', '.join(names)}")

    def is_chosen(stage: Stage) -> bool:
        if flags.only:
            return stage.name == SETUP or any(fnmatch(stage.name, pattern) for pattern in flags.only)
        return flags.device != "cpu" or is_in_toy_run(stage)

    groups = [list(filter(is_chosen, group)) for group in groups]
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that a scheduler's signal ends the stages too
    try:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            whole = Job("", flags.kit.resolve(), Path(scratch), flags.device, began + flags.seconds)
            report = Report(flags.out, whole, (stage.name for group in groups for stage in group))
            wheels.unpack(whole.kit / "wheels", whole.scratch / "site")
            run_stages(groups, whole, _environment(whole), report)
            report.close(time.time() - began)
    except (AsrError, OSError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
    sys.exit(report.has_failures)


if __name__ == "__main__":
    main()
