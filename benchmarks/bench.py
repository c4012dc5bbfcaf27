"""What every measurement is given, and how it runs and times things."""

import hashlib
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

ASR = [sys.executable, "-m", "asr"]
Row = dict[str, object]  # by the heading of its column


@dataclass(frozen=True)
class Bench:
    data: Path
    work: Path
    device: str
    threads: int

    @property
    def flags(self) -> list[object]:
        return ["--device", self.device, "--threads", self.threads]

    def load(self, name: str, remembers: bool = False) -> Any:
        """A recognizer. If it `remembers`, each window is encoded once and kept in `work`, so time nothing on it."""
        import torch

        import asr

        recognizer, folder = asr.load(name, device=self.device, threads=self.threads), self.work / "encoded"

        def remembered(model: Any, windows: Sequence[Any], full_window: bool) -> Any:
            samples = b"".join(window.samples.tobytes() for window in windows)
            path = folder / f"{Path(model.name).name}-{int(full_window)}-{hashlib.md5(samples).hexdigest()}"
            if not path.exists():
                scratch = folder / f"{os.getpid()}-{id(windows)}"
                torch.save(type(model).encode_part(model, windows, full_window), scratch)
                scratch.replace(path)
            return torch.load(path, weights_only=False)

        def remembering(model: Any) -> Any:
            model.encode_part = partial(remembered, model)
            return model

        if remembers:
            folder.mkdir(exist_ok=True)
            loader, load = recognizer._models._loader, recognizer._models._loader.load
            loader.load = lambda source: remembering(load(source))
            list(map(remembering, loader.loaded.values()))
        return recognizer


class Cost(NamedTuple):
    seconds: float
    peak_megabytes: float


def run_measured(command: Sequence[object]) -> Cost:
    """Of the whole process."""
    began = time.perf_counter()
    process = subprocess.Popen([str(part) for part in command], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return Cost(time.perf_counter() - began, usage.ru_maxrss / 1024)
