"""Runs each stage in a process of its own, within its budget and whatever became of the others."""

import os
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from benchmarks.cuda_kit.job import Job
from benchmarks.cuda_kit.plan import ROOT, Stage
from benchmarks.cuda_kit.report import Report

_POLL_SECONDS = 0.1


def run_stages(groups: Sequence[Sequence[Stage]], whole: Job, environment: Mapping[str, str], report: Report) -> None:
    """`whole` has the deadline of them all."""
    for group in groups:
        ready = []
        for stage in group:
            if unmet := [name for name in stage.needs if report.status(name) not in (None, "ok")]:
                report.skip(stage.name, f"it needs {unmet[0]}")
            elif whole.seconds_left < stage.least_seconds:
                report.skip(stage.name, "no time was left")
            else:
                ready.append(stage)
        _run_group(ready, whole, environment, report)


def _run_group(group: Sequence[Stage], whole: Job, environment: Mapping[str, str], report: Report) -> None:
    began, running = time.time(), dict[Job, subprocess.Popen]()
    try:
        for stage in group:
            job = replace(whole, name=stage.name, deadline=min(whole.deadline, began + stage.seconds))
            job.folder.mkdir(parents=True)
            with (job.folder / "log.txt").open("w") as log:
                streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
                command = job.command(stage.module, stage.settings)
                running[job] = subprocess.Popen(command, cwd=ROOT, env=environment, process_group=0, **streams)
        while running:
            time.sleep(_POLL_SECONDS)
            for job, process in list(running.items()):
                if process.poll() is None and job.seconds_left > 0:
                    report.update(job)
                    continue
                status = _status(running.pop(job).returncode)
                _kill(process)
                report.finish(job, status, time.time() - began)
    finally:
        for job, process in running.items():
            _kill(process)
            report.finish(job, "interrupted", time.time() - began)


def _status(code: int | None) -> str:
    if code is None:
        return "timed out"
    return f"crashed ({signal.Signals(-code).name})" if code < 0 else "failed" if code else "ok"


def _kill(process: subprocess.Popen) -> None:
    """With its loader's and compiler's workers, which would take cores from the next stage."""
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    with suppress(subprocess.TimeoutExpired):  # one that is stuck in the driver cannot be killed
        process.wait(5)
