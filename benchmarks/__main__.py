"""Runs one measurement, and writes its rows as JSON. `tables` puts the kept results into the manual."""

import argparse
import inspect
import json
import logging
import os
import pkgutil
import platform
import shlex
import subprocess
import sys
import tempfile
from importlib import import_module
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from asr.cli.process import tune_process
from asr.errors import AsrError
from asr.files import write_text
from benchmarks import measures
from benchmarks.bench import Bench
from benchmarks.tables import RESULTS, ROOT, table, update_manual

_PACKAGES = "torch", "faster-whisper", "onnxruntime", "transformers", "triton"


def main(arguments: list[str]) -> None:
    names = [module.name for module in pkgutil.iter_modules(measures.__path__)]
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__, allow_abbrev=False)
    parser.add_argument("name", choices=[*names, "tables"], help="with --help after it, shows its own settings")
    parser.add_argument("--data", type=Path, default=Path(os.environ.get("ASR_TEST_DATA", "data")), help="the corpora")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--out", type=Path, help="the JSON (default: benchmarks/results/NAME.json)")
    parser.add_argument("--work", type=Path, help="keeps converted models, runs and encoded audio from run to run")
    if (name := next(iter(arguments), "")) not in names:
        parser.parse_args(arguments)
        return update_manual()
    tune_process()
    module = import_module(f"{measures.__name__}.{name}")
    parser.description = module.__doc__
    defaults = {each.name: each.default for each in [*inspect.signature(module.measure).parameters.values()][1:]}
    for setting, default in defaults.items():
        kind = (
            {"nargs": "*", "type": type(default[0]) if default else str}
            if isinstance(default, tuple)
            else {"type": type(default)}
        )
        parser.add_argument(f"--{setting.replace('_', '-')}", default=default, help="default: %(default)s", **kind)
    flags = parser.parse_args(arguments)
    settings = {setting: getattr(flags, setting) for setting in defaults}
    result = {"version": 1, **_origin(flags, settings, defaults), "is_finished": False, "rows": [], "warnings": []}
    handler = logging.Handler(logging.WARNING)  # one that reports a fallback changes what a figure means
    handler.emit = lambda record: result["warnings"].append(record.getMessage())
    logging.getLogger("asr").handlers = [handler]
    with tempfile.TemporaryDirectory() as scratch:
        (work := flags.work or Path(scratch)).mkdir(parents=True, exist_ok=True)
        out = flags.out or RESULTS / f"{name}.json"
        for row in module.measure(Bench(flags.data, work.resolve(), flags.device, flags.threads), **settings):
            result["rows"].append(row)
            print(*row.values(), sep=" | ", file=sys.stderr, flush=True)
            write_text(out, json.dumps(result, indent=1, ensure_ascii=False) + "\n")  # so that it outlives a crash
    write_text(out, json.dumps(result | {"is_finished": True}, indent=1, ensure_ascii=False) + "\n")
    print(table(result))


def _origin(flags: argparse.Namespace, settings: dict[str, Any], defaults: dict[str, Any]) -> dict[str, str]:
    """The command leaves out the paths, which are this machine's."""
    command = ["python", "-m", "benchmarks", flags.name]
    given, defaults = (
        settings | {"device": flags.device, "threads": flags.threads},
        defaults | {"device": "cpu", "threads": 2},
    )
    for name, value in given.items():
        if value != defaults[name]:
            command += [f"--{name.replace('_', '-')}", *map(str, value if isinstance(value, list) else [value])]
    git = subprocess.run("git describe --always --dirty", shell=True, cwd=ROOT, capture_output=True, text=True)
    return {
        "command": shlex.join(command),
        "commit": git.stdout.strip() or "unknown",
        "machine": _machine(flags.device),
    }


def _machine(device: str) -> str:
    info = Path("/proc/cpuinfo").read_text() if platform.system() == "Linux" else ""
    name = next(
        (line.split(": ")[1] for line in info.splitlines() if line.startswith("model name")), platform.machine()
    )
    features = [flag for flag in ("avx2", "avx512f", "avx512_vnni", "avx512_bf16", "amx_int8") if flag in info.split()]
    card = f", {import_module('torch').cuda.get_device_name()}" if device.startswith("cuda") else ""
    versions = sorted({f"{each.name} {each.version}" for each in distributions() if each.name in _PACKAGES})
    return f"{os.cpu_count()} cores of {name} ({', '.join(features)}){card}; {', '.join(versions)}"


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except (AsrError, OSError) as error:
        sys.exit(str(error))
