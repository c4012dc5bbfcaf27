"""Fills .cuda-kit with all that an offline node lacks."""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import soundfile

from asr.errors import AsrError, cause
from benchmarks.cuda_kit import speech, wheels

ROOT = Path(__file__).parents[2]
KIT_LIMIT, TOTAL_LIMIT, MIB = 60, 64, 2**20


def build(data: Path, kit: Path) -> str:
    """Returns a line on its size. A failure leaves an earlier kit as it was."""
    with tempfile.TemporaryDirectory() as scratch:
        draft = Path(scratch, "kit")
        speech.pack(data, draft)
        wheels.download(draft / "wheels")
        shutil.copy(Path(__file__).with_name("run.sh"), draft / "run")
        sizes = check_size(_bytes_under(draft), _checkout_bytes())
        shutil.rmtree(kit, ignore_errors=True)
        shutil.move(draft, kit)
    return sizes


def check_size(kit_bytes: int, checkout_bytes: int) -> str:
    kit, total = kit_bytes / MIB, (kit_bytes + checkout_bytes) / MIB
    sizes = f"{kit:.1f} MiB of at most {KIT_LIMIT}, and with the checkout {total:.1f} of at most {TOTAL_LIMIT}"
    if kit > KIT_LIMIT or total >= TOTAL_LIMIT:
        raise AsrError(f"the kit is too large: {sizes}")
    return sizes


def _bytes_under(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def _checkout_bytes() -> int:
    """Of the files that git does not ignore."""
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    listed = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    if listed.returncode:
        raise AsrError(f"{ROOT}: not a git checkout, so the size of what travels with the kit is unknown")
    return sum(path.stat().st_size for name in listed.stdout.split("\0") if (path := ROOT / name).is_file())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder that holds an4 and librispeech")
    data = parser.parse_args().data
    if not data:
        sys.exit("name the folder that holds an4 and librispeech: make cuda-kit DATA=corpora")
    try:
        print(f".cuda-kit: {build(Path(data), ROOT / '.cuda-kit')}")
    except (AsrError, OSError, soundfile.SoundFileError) as error:
        sys.exit(cause(error))


if __name__ == "__main__":
    main()
