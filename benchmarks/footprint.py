"""What a command costs apart from its speed: a cold start beside `import torch`, and memory as a file grows."""

import argparse
import sys
import tempfile
from pathlib import Path
from statistics import median

import soundfile

from asr.audio import SAMPLE_FILE, SAMPLE_RATE
from asr.audio.recording import Recording
from asr.data.corpus import read_corpus
from benchmarks.measure import describe_machine, print_header, print_row, run_measured
from benchmarks.speed import write_joined


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("librispeech", type=Path, help="the folder that holds dev-clean")
    parser.add_argument("--model", default="base")
    parser.add_argument("--minutes", type=float, nargs="*", default=[10, 100])
    flags = parser.parse_args()
    transcribe = [sys.executable, "-m", "asr", "transcribe", "--device", "cpu", "--threads", 2, "--model", flags.model]
    print(describe_machine("torch"), end="\n\n")
    with tempfile.TemporaryDirectory() as scratch:
        soundfile.write(clip := Path(scratch, "clip.wav"), Recording(SAMPLE_FILE, seconds=5).read(), SAMPLE_RATE)
        commands = {
            "import torch": [sys.executable, "-c", "import torch"],
            "A 5-second clip": [*transcribe, clip],
            "asr --help": [sys.executable, "-m", "asr", "--help"],
        }
        rounds = [[run_measured(command).seconds for command in commands.values()] for _ in range(6)][1:]
        print_header("Command", "Median of 5")
        for name, seconds in zip(commands, zip(*rounds, strict=True), strict=True):
            print_row(name, f"{median(seconds):.2f} s")
        print()
        print_header("File", "Time", "Peak MB")
        for minutes in flags.minutes:
            write_joined(read_corpus(flags.librispeech / "dev-clean", []), minutes, Path(scratch), repeat=True)
            cost = run_measured([*transcribe, Path(scratch, "joined.flac")])
            print_row(f"{minutes:g} min", f"{cost.seconds:.0f} s", f"{cost.peak_megabytes:.0f}")


if __name__ == "__main__":
    main()
