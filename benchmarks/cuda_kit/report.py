"""The files that come back: cuda.json, profile.txt and log.txt. Each is whole at any moment."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from asr.files import write_text
from benchmarks.cuda_kit.job import Job

_MAX_CHARACTERS = 300_000  # from the end of each stage's text, so that a flood of warnings cannot make a file too large
_TEXTS = ("log.txt", "profile.txt")
_TOY = "Toy sizes and lengths on a CPU. This shows that the kit runs; its figures mean nothing."


class Report:
    def __init__(self, out: Path, whole: Job, names: Iterable[str]) -> None:
        self._out, self._marks = out, {"device": whole.device, "toy": whole.is_toy}
        self._stages: dict[str, dict[str, Any]] = {name: {"status": "waiting", **self._marks} for name in names}
        self._head: dict[str, Any] = {**self._marks, **({"note": _TOY} if whole.is_toy else {}), "finished": False}
        for name in _TEXTS:
            write_text(out / name, f"{_TOY}\n\n" if whole.is_toy else "")
        self._write()

    @property
    def has_failures(self) -> bool:
        return any(stage["status"] not in ("ok", "skipped") for stage in self._stages.values())

    def status(self, name: str) -> str | None:
        return self._stages.get(name, {}).get("status")

    def skip(self, name: str, reason: str) -> None:
        self._set(name, "skipped", {"reason": reason})
        print(f"{name}: skipped, because {reason}", flush=True)

    def update(self, job: Job) -> None:
        self._set(job.name, "running", job.recorded())

    def finish(self, job: Job, status: str, seconds: float) -> None:
        record = job.recorded()
        self._set(job.name, status, {"stage_seconds": round(seconds, 1), **record})
        for name in _TEXTS:
            if (job.folder / name).exists():
                text = (job.folder / name).read_text(errors="replace")[-_MAX_CHARACTERS:]
                with (self._out / name).open("a") as file:
                    print(f"===== {job.name}: {status} =====\n{text}", file=file)
        errors = [error.splitlines()[0] for error in record.get("errors", {}).values()]
        details = "".join(f"; {part}" for part in (record.get("summary"), *errors) if part)
        print(f"{job.name}{' (toy)' if job.is_toy else ''}: {status} in {seconds:.0f} s{details}", flush=True)

    def close(self, seconds: float) -> None:
        self._head |= {"finished": True, "seconds": round(seconds, 1)}
        self._write()

    def _set(self, name: str, status: str, results: dict[str, Any]) -> None:
        if (record := {"status": status, **self._marks, **results}) != self._stages[name]:
            self._stages[name] = record
            self._write()

    def _write(self) -> None:
        write_text(self._out / "cuda.json", json.dumps(self._head | {"stages": self._stages}, indent=2) + "\n")
