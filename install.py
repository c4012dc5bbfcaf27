"""Installs Lockstep into the active virtual environment, or into .venv, with the torch that suits this machine.

Any arguments go to `pip install` in place of `--editable .`, as in `python install.py --editable ".[test]"`.
"""

from __future__ import annotations  # so that an old Python gets as far as being told so

import os
import platform
import re
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
CPU_INDEX = "https://download.pytorch.org/whl/cpu"  # PyTorch's own


def main(arguments: list[str]) -> None:
    project = (ROOT / "pyproject.toml").read_text(encoding="utf-8")
    oldest_python, oldest_torch = (re.findall(rf'{key}>=([\d.]+)"', project)[0] for key in ('python = "', '"torch'))
    if sys.version_info[:3] < numbers(oldest_python):
        sys.exit(f"Lockstep needs Python {oldest_python} or later, and this is {platform.python_version()}")
    if (sys.platform, platform.machine()) == ("darwin", "x86_64"):
        sys.exit("torch has no build for Intel Macs. On Apple silicon, use a Python that was built for it.")
    python = environment()
    pip = [str(python), "-m", "pip"]
    # Elsewhere torch's usual build is small. On Linux it brings 5 GB of libraries for NVIDIA's cards.
    if sys.platform == "linux" and not has_nvidia_card() and not output(*pip, "show", "torch"):
        install_cpu_torch(pip, oldest_torch)
    run(*pip, "install", *(arguments or ["--editable", str(ROOT)]))
    if str(python) != sys.executable:
        activate = python.with_name("activate")
        print(f"\nLockstep is installed. In each new terminal, first run: {'source ' * (os.name != 'nt')}{activate}")


def environment() -> Path:
    """Its Python."""
    if sys.prefix != sys.base_prefix:
        return Path(sys.executable)
    python = ROOT / ".venv" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    if not (python.exists() and output(str(python), "-m", "pip", "--version")):
        venv.create(ROOT / ".venv", with_pip=True, symlinks=os.name != "nt")
    return python


def has_nvidia_card() -> bool:
    return bool(shutil.which("nvidia-smi") and output("nvidia-smi", "--list-gpus"))


def install_cpu_torch(pip: list[str], oldest: str) -> None:
    """Without its dependencies, which come from the same place as all the others."""
    if not re.search(r"\.(index-url|extra-index-url|find-links|no-index)=", output(*pip, "config", "list")):
        run(*pip, "install", "--no-deps", "--index-url", CPU_INDEX, f"torch>={oldest}")
        return
    # Whoever gave pip its own sources wants no other address to be asked.
    versions = re.findall(r"([\d.]+)\+cpu\b", output(*pip, "index", "versions", "torch"))
    if usable := [version for version in versions if numbers(version) >= numbers(oldest)]:
        run(*pip, "install", "--no-deps", f"torch=={max(usable, key=numbers)}+cpu")
    else:
        print("The sources that pip was given have no CPU build of torch, so it takes the usual one.", flush=True)


def numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")))


def output(*command: str) -> str:
    """Empty if it fails."""
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    return "" if result.returncode else result.stdout


def run(*command: str) -> None:
    if subprocess.run(command).returncode:
        sys.exit(f"The install stopped at: {' '.join(command)}")


if __name__ == "__main__":
    main(sys.argv[1:])
