"""One file of the CUDA tests, with each outcome recorded as it comes."""

from collections import Counter

import pytest

from benchmarks.cuda_kit.job import Job


class _Recorder:
    def __init__(self, job: Job) -> None:
        self._job, self._outcomes = job, dict[str, str]()

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._set(nodeid, "unfinished")

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" or not report.passed:
            self._set(report.nodeid, report.outcome)
        if report.failed:  # pytest prints its failures at the end, which a crash would never reach
            print(f"\n{report.longreprtext}\n{report.capstderr}")

    def _set(self, test: str, outcome: str) -> None:
        self._outcomes[test.partition("::")[2]] = outcome
        counts = ", ".join(f"{count} {name}" for name, count in Counter(self._outcomes.values()).items())
        self._job.record(summary=counts, tests=self._outcomes)


def run(job: Job, file: str) -> None:
    flags = ["--verbose", "--tb=short", "--durations=5", f"--basetemp={job.folder / 'tmp'}"]
    # No plug-in of the node's is needed, and its fault handler would replace the stage's.
    flags += ["--disable-plugin-autoload", "-p", "no:cacheprovider", "-p", "no:faulthandler", "--capture=sys"]
    if status := pytest.main([file, *flags], [_Recorder(job)]):
        raise RuntimeError(f"pytest ended with {pytest.ExitCode(status).name}")
