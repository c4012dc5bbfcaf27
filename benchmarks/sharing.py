"""What one other busy process costs a transcription on two cores. Its fair share is one of them."""

import argparse
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from asr.audio import SAMPLE_FILE
from asr.data.corpus import read_corpus
from benchmarks.measure import describe_machine, print_header, print_row, run_measured
from benchmarks.speed import write_joined


@contextmanager
def busy_process() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        try:
            yield
        finally:
            process.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("librispeech", type=Path, help="the folder that holds dev-clean")
    parser.add_argument("--models", nargs="+", default=["base", "parakeet"])
    parser.add_argument("--minutes", type=float, default=10)
    flags = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    print(describe_machine("torch"), end="\n\n")
    print_header("Model", "Two threads", "Two threads, beside a busy process", "One thread")
    with tempfile.TemporaryDirectory() as scratch:
        write_joined(read_corpus(flags.librispeech / "dev-clean", []), flags.minutes, Path(scratch))
        for model in flags.models:
            command, cells = [sys.executable, "-m", "asr", "transcribe", "--device", "cpu", "--model", model], []
            run_measured([*command, SAMPLE_FILE])
            for threads, company in ((2, nullcontext), (2, busy_process), (1, nullcontext)):
                with company():
                    cells.append(f"{run_measured([*command, '--threads', threads, scratch]).seconds:.1f} s")
            print_row(model, *cells)


if __name__ == "__main__":
    main()
