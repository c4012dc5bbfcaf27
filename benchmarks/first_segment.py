"""How soon `recognizer.segments` gives the first segment of an hour's file."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import soundfile

import asr
from asr.audio import SAMPLE_RATE
from asr.cli.process import limit_kernel_caches, tune_process
from asr.data.corpus import read_corpus
from benchmarks.measure import describe_machine


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path, help="joined, and repeated to an hour")
    parser.add_argument("--model", default="base")
    flags = parser.parse_args()
    tune_process()
    limit_kernel_caches()
    speech = np.concatenate([each.recording().read() for each in read_corpus(flags.corpus, [])])
    print(describe_machine("torch"))
    with tempfile.TemporaryDirectory() as folder:
        soundfile.write(path := Path(folder, "hour.flac"), np.resize(speech, 3600 * SAMPLE_RATE), SAMPLE_RATE)
        recognizer = asr.load(flags.model, device="cpu", threads=2)
        began = time.perf_counter()
        first = next(recognizer.segments(path))
        print(f"{time.perf_counter() - began:.1f} s after loading:{first.text}")


if __name__ == "__main__":
    main()
