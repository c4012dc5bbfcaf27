"""Builds the wheel, installs it outside the checkout, and runs the short check on it in each environment that is named.

newest   the newest Python that torch supports, with the newest of every dependency
oldest   the oldest Python, with every direct dependency at its floor
windows  Windows' Python under Wine

It needs Linux on x86 and micromamba, for the Pythons. Each environment takes up to 7 GB while it is checked.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CHECK = ROOT / ".ci/short_check.py"
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
OLDEST_PYTHON = PROJECT["requires-python"].removeprefix(">=")
UV = [sys.executable, "-m", "uv", "--quiet"]


def run(*command: object, **options: object) -> str:
    return subprocess.run([str(part) for part in command], check=True, text=True, **options).stdout


def build_wheel(folder: Path) -> Path:
    """From a copy, so that nothing which an earlier build left can get into it."""
    for name in ("asr", "recipes"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    run(*UV, "build", "--wheel", "--python", sys.executable, folder)
    return next(folder.glob("dist/*.whl"))


def install_python(folder: Path, version: str, *flags: str) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    run("micromamba", "create", "--yes", "--quiet", "--prefix", folder, "-c", "conda-forge", *flags, f"python{version}")
    return folder


def newest(folder: Path, wheel: Path) -> None:
    python = install_python(folder / "python", "") / "bin/python"
    while subprocess.run([*UV, "pip", "install", "--dry-run", "--no-deps", "--python", python, "torch"]).returncode:
        minor = int(run(python, "-c", "import sys; print(sys.version_info.minor)", stdout=subprocess.PIPE))
        if minor <= int(OLDEST_PYTHON.split(".")[1]):
            sys.exit("torch cannot be installed for any Python")
        install_python(folder / "python", f"=3.{minor - 1}")
    install_and_check(python, wheel)


def oldest(folder: Path, wheel: Path) -> None:
    floors = [re.sub(r">=([\d.]+)[^;]*", r"==\1", each, count=1) for each in PROJECT["dependencies"]]
    assert all("==" in each for each in floors), "each dependency needs a floor"
    install_and_check(install_python(folder / "python", f"={OLDEST_PYTHON}") / "bin/python", wheel, *floors)


def install_and_check(python: Path, *requirements: object) -> None:
    """From wheels alone, since most users have no compiler."""
    run(*UV, "pip", "install", "--python", python, "--only-binary", ":all:", *requirements)
    run(python, CHECK, cwd=python.parent, env=os.environ | {"XDG_CACHE_HOME": str(python.parents[2] / "cache")})


def windows(folder: Path, wheel: Path) -> None:
    home = install_python(folder / "python", "=3.11", "--platform", "win-64")
    target = ["--python-platform", "x86_64-pc-windows-msvc", "--python-version", OLDEST_PYTHON]
    run(*UV, "pip", "install", *target, "--only-binary", ":all:", "--target", home / "Lib/site-packages", wheel)
    # Wine 8 lacks this library, from which Rust's extensions take their random numbers.
    (source := folder / "random.c").write_text(
        "#include <stddef.h>\n"
        "char SystemFunction036(void *, unsigned long);\n"
        "__declspec(dllexport) int ProcessPrng(void *to, size_t size) { return SystemFunction036(to, size); }"
    )
    run("x86_64-w64-mingw32-gcc", "-shared", source, "-o", home / "bcryptprimitives.dll", "-ladvapi32")
    hub = Path(os.environ.get("HF_HOME") or Path.home() / ".cache/huggingface")
    run(sys.executable, "-m", "asr", "download", "tiny")
    settings = {name: value for name, value in os.environ.items() if name not in ("CC", "XDG_CACHE_HOME")} | {
        "WINEPREFIX": str(folder / "wine"),
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": "ucrtbase,msvcp140,vcruntime140,vcruntime140_1=n,b",  # or NumPy crashes
        "WINEPATH": f"Z:{home};Z:{home}/Library/bin",
        "KMP_AFFINITY": "disabled",  # or torch does
        "HF_HOME": f"Z:{hub}",
    }
    try:
        run("wine", "winecfg", "-v", "win10", env=settings)
        # Under Wine, Python can write to a pipe, and not to a file.
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(["wine", home / "python.exe", CHECK], cwd=folder, env=settings, **pipes) as check:
            for line in check.stdout:
                print(line.decode(errors="replace").rstrip(), flush=True)
        if check.returncode:
            raise subprocess.CalledProcessError(check.returncode, check.args)
    finally:
        subprocess.run(["wineserver", "--kill"], env=settings)


if __name__ == "__main__":
    environments = {each.__name__: each for each in (newest, oldest, windows)}
    if not sys.argv[1:] or not set(sys.argv[1:]) <= set(environments):
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as source:
        built = build_wheel(Path(source))
        for name in sys.argv[1:]:
            print(f"== {name}", flush=True)
            with tempfile.TemporaryDirectory() as scratch:
                environments[name](Path(scratch), built)
