"""The packages that training and decoding need and the node lacks: fetched here, and unpacked there."""

import platform
import subprocess
import sys
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from zipfile import ZipFile

from asr.errors import AsrError

PYTHON = "3.12"
# Each is followed by what it imports. Torch and transformers bring the rest: filelock, regex and typing-extensions.
PACKAGES = (
    *("jiwer", "rapidfuzz"),
    "psutil",
    "silero-vad",
    *("soundfile", "cffi", "pycparser"),
    "soxr",
    "tomli-w",
    *("whisper-normalizer", "more-itertools"),
)
_PLATFORMS = [*(f"manylinux_2_{glibc}_x86_64" for glibc in range(28, 16, -1)), "manylinux2014_x86_64"]


def download(folder: Path) -> None:
    """At the versions that are installed here, which are those that the tests ran on."""
    command = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary=:all:"]
    command += [f"--dest={folder}", f"--python-version={PYTHON}", "--implementation=cp"]
    command += [*(f"--platform={name}" for name in _PLATFORMS), *(f"{name}=={version(name)}" for name in PACKAGES)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise AsrError(f"pip could not fetch the wheels: {done.stderr.strip().splitlines()[-1]}")


def unpack(folder: Path, site: Path) -> None:
    """Those that this Python lacks. It needs no pip, and leaves the node's own packages."""
    lacking = [wheel for wheel in sorted(folder.glob("*.whl")) if not _is_installed(wheel.name.split("-")[0])]
    here = f"{sys.version_info.major}.{sys.version_info.minor}", platform.machine()
    for wheel in lacking:
        if not wheel.stem.endswith("-any") and here != (PYTHON, "x86_64"):
            raise AsrError(f"{wheel.name} is for Python {PYTHON} on x86_64, and this is {' on '.join(here)}")
        with ZipFile(wheel) as archive:
            archive.extractall(site)


def _is_installed(name: str) -> bool:
    try:
        return bool(version(name))
    except PackageNotFoundError:
        return False
