"""Runs the CUDA tests and benchmarks on an offline node, each within its time. Imports only the standard library."""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
import time
from fnmatch import fnmatch
from importlib.metadata import distributions
from pathlib import Path
from zipfile import ZipFile

ROOT = Path(__file__).parents[1]
_LEAST_SECONDS = 30  # with fewer, a stage would spend them all on starting
_COMPILED = "train.compile=true"
_TOY_MODEL = "model.width=32 model.frontend.channels=4 model.encoder.layers=1 train.batch_seconds=30 train.workers=0"
Stage = tuple[str, float, str]  # its name, its seconds, and its arguments to `python -m`


def plan(is_toy: bool) -> list[list[Stage]]:
    """In order of worth, since the last may find no time left. Those of one group run side by side."""

    def an4(name: str, precision: str) -> Stage:
        size = f"--steps 2 --settings {_TOY_MODEL} decode.beam_size=1 data.test=[]" if is_toy else "--steps 2000"
        return f"an4/{name}", 170, f"benchmarks recipes --precision {precision} {size}"

    def steps(name: str, seconds: float, recipe: str, settings: str = "") -> Stage:
        size = f"--seconds 1 --settings {_TOY_MODEL}" if is_toy else "--settings"
        return name, seconds, f"benchmarks training_steps --recipe librispeech/{recipe} {size} {settings}"

    def decoding(size: str) -> Stage:
        return f"decoding/{size}", 70, f"benchmarks decoding --size {'toy --precision fp32' if is_toy else size}"

    # A process for each file, because one failed kernel fails every later call.
    pytest = "pytest --verbose --tb=short --disable-plugin-autoload -p no:cacheprovider tests/cuda"
    tests = [
        (f"tests/{path.stem[5:]}", 170, f"{pytest}/{path.name}") for path in sorted(ROOT.glob("tests/cuda/test_*"))
    ]
    # Compiling is the host's work, so it fills the compiler's cache while nothing is timed.
    untimed = [*tests, an4("fp32", "fp32"), an4("mixed", "auto"), steps("compile", 170, "100h", _COMPILED)]
    timed = [steps(f"steps/{recipe}/compiled", 90, recipe, _COMPILED) for recipe in ("100h", "960h")]
    timed += [decoding("base"), *(steps(f"steps/{recipe}/eager", 60, recipe) for recipe in ("100h", "960h"))]
    timed += map(decoding, ("small", "turbo", "large-v3", "tiny", "medium"))
    if is_toy:  # compiling for a CPU takes minutes, and at toy size every Whisper is the same
        return [[each] for each in (*untimed, *timed[:5]) if _COMPILED not in each[2]]
    return [untimed, *([each] for each in timed)]


def run_group(group: list[Stage], flags: argparse.Namespace, deadline: float, environment: dict[str, str]) -> bool:
    """Whether all that had time to begin ended well."""
    running = []
    for name, seconds, arguments in group:
        out, seconds = flags.out.resolve() / name.replace("/", "-"), min(seconds, deadline - time.time())
        if seconds < _LEAST_SECONDS:
            print(f"{name}: skipped, because no time was left")
            continue
        given = ["--data", flags.kit, "--device", flags.device, "--out", f"{out}.json"] * arguments.startswith("bench")
        # `timeout` ends the loader's and the compiler's workers too. The signal makes Python print its stack.
        command = [
            "timeout",
            "--signal=ABRT",
            "--kill-after=5",
            f"{seconds:.0f}",
            sys.executable,
            "-m",
            *shlex.split(arguments),
        ]
        with open(f"{out}.txt", "w") as log:
            running.append(
                (name, subprocess.Popen([*command, *given], cwd=ROOT, env=environment, stdout=log, stderr=log))
            )
    for name, process in running:
        print(f"{name}:", {0: "ok", 124: "timed out"}.get(process.wait(), "failed"), flush=True)
    return not any(process.returncode for _, process in running)


def unpack_lacking(wheels: Path, site: Path) -> None:
    """It needs no pip, and leaves the node's own packages."""
    installed = {(each.name or "").lower().replace("-", "_") for each in distributions()}
    for wheel in (each for each in wheels.glob("*.whl") if each.name.split("-")[0].lower() not in installed):
        with ZipFile(wheel) as archive:
            archive.extractall(site)


def main() -> None:
    parser = argparse.ArgumentParser("sh .cuda-kit/run", description=__doc__)
    parser.add_argument("out", type=Path, metavar="OUT", help="the folder for each stage's JSON and log")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="cpu runs at toy size")
    parser.add_argument("--only", nargs="+", default=["*"], metavar="STAGE", help="names or patterns, as 'decoding/*'")
    parser.add_argument("--seconds", type=float, default=570, help="for the whole run (default: %(default)s)")
    parser.add_argument("--kit", required=True, help=argparse.SUPPRESS)
    flags = parser.parse_args()
    groups = [
        [it for it in group if any(fnmatch(it[0], x) for x in flags.only)] for group in plan(flags.device == "cpu")
    ]
    if not any(groups):
        parser.error("--only names no stage")
    flags.out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as site:
        unpack_lacking(Path(flags.kit, "wheels"), Path(site))
        environment = {"OMP_NUM_THREADS": "2", **os.environ, "ASR_TEST_DEVICE": flags.device, "HF_HUB_OFFLINE": "1"}
        environment |= {"PYTHONPATH": site, "PYTHONUNBUFFERED": "1", "PYTHONFAULTHANDLER": "1"}
        deadline = time.time() + flags.seconds
        outcomes = [run_group(group, flags, deadline, environment) for group in groups]
    sys.exit(not all(outcomes))


if __name__ == "__main__":
    main()
