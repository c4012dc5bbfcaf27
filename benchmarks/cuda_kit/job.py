"""What a stage's process is given, how it records its results, and its entry point."""

import faulthandler
import json
import logging
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from asr.cli.process import tune_process
from asr.files import write_text

_MAX_WARNINGS = 20


@dataclass(frozen=True)
class Job:
    name: str
    kit: Path
    scratch: Path  # shared by all stages, and deleted after the last
    device: str
    deadline: float  # on the clock of `time.time`; the process is then killed

    @property
    def is_toy(self) -> bool:
        return self.device == "cpu"

    @property
    def seconds_left(self) -> float:
        return self.deadline - time.time()

    @property
    def folder(self) -> Path:
        return self.scratch / "stages" / self.name.replace("/", "-")

    def recorded(self) -> dict[str, Any]:
        path = self.folder / "record.json"
        return json.loads(path.read_text()) if path.exists() else {}

    def record(self, **results: Any) -> None:
        """At once and atomically, so that they outlive a crash."""
        write_text(self.folder / "record.json", json.dumps(self.recorded() | results))

    def record_warnings(self) -> None:
        """Lockstep's, since one that reports a fallback changes what a figure means. Its other messages are logged."""

        def emit(message: logging.LogRecord) -> None:
            print(message.getMessage())
            if message.levelno >= logging.WARNING:
                self.record(warnings=[*self.recorded().get("warnings", []), message.getMessage()][:_MAX_WARNINGS])

        logger, handler = logging.getLogger("asr"), logging.Handler()
        handler.emit = emit
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)

    @contextmanager
    def going_on(self, part: str) -> Iterator[None]:
        """An error within is recorded and fails the stage, but what follows still runs."""
        try:
            yield
        except Exception as error:
            traceback.print_exc()
            self.record(errors=self.recorded().get("errors", {}) | {part: f"{type(error).__name__}: {error}"[:500]})

    def command(self, module: str, settings: dict[str, Any]) -> list[str]:
        return [sys.executable, "-m", __name__, json.dumps([vars(self), module, settings], default=str)]


def main() -> None:
    fields, module, settings = json.loads(sys.argv[1])
    job = Job(**fields | {name: Path(fields[name]) for name in ("kit", "scratch")})
    # So that the log shows where a crash or a hang was.
    faulthandler.enable()
    # `dump_traceback_later` reads the frames without the interpreter's lock, and can crash a stage that is running.
    timer = threading.Timer(max(0.1, job.seconds_left - 0.5), faulthandler.dump_traceback)
    timer.daemon = True
    timer.start()
    tune_process()
    with job.going_on("stage"):
        import_module(module).run(job, **settings)
    sys.exit("errors" in job.recorded())


if __name__ == "__main__":
    main()
