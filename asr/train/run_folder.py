"""The `--out` folder, and which run it holds. Imports no torch."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from asr.errors import AsrError, UsageError, cause
from asr.families.base.family import CHECKPOINT_FILE, MODEL_FILE, RUN_FILE, VOCABULARY_FILE
from asr.files import check_writable, is_occupied, read_json, replacing, write_text
from asr.schema import parse
from asr.train.recipe import Recipe

_RUN_VERSION = 1
# These may change on a resume. A longer run goes on from where the shorter one ended.
_FREE_KEYS = {
    *(f"train.{key}" for key in ("steps", "epochs", "least_steps", "save_every", "device_seconds", "workers")),
    *("data.mirror", "data.download", "data.skip_bad", "data.test", "decode.beam_size", "decode.ctc_weight"),
    *("finetune.keep", "train.compile", "train.decoded_clips", "data.cache_hours"),
}


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.description = path / RUN_FILE
        self.checkpoint = path / CHECKPOINT_FILE

    def check(self, recipe: Recipe, fingerprint: str | None = None) -> None:
        """Refuses a folder that holds anything but this run."""
        if not self.description.exists():
            if is_occupied(self.path):
                raise UsageError(f"{self.path}: is not empty, and holds no training run; choose another --out")
            return
        if not self.checkpoint.exists() and not (self.path / MODEL_FILE).exists():
            return  # a run that saved nothing
        stored = read_json(self.description)
        if stored.get("version") != _RUN_VERSION:
            raise UsageError(f"{self.description}: not a run that this Lockstep can resume; choose another --out")
        # Parsed first, so that keys added since the run began take their defaults.
        old, new = (flattened(asdict(each)) for each in (parse(Recipe, stored.get("recipe")), recipe))
        advice = "choose another --out, or resume that run by giving its folder as the recipe"
        for key in (key for key in old | new if key not in _FREE_KEYS and old.get(key) != new.get(key)):
            change = f"{key} is {old.get(key)!r} there and {new.get(key)!r} here"
            raise UsageError(f"{self.path}: holds a different run: {change}; {advice}")
        if fingerprint not in (None, stored.get("data")):
            raise UsageError(f"{self.path}: holds a different run, on other data; choose another --out")

    @contextmanager
    def locked(self) -> Iterator[None]:
        check_writable(self.path)
        try:
            lock = FileLock(self.path / ".lock").acquire(timeout=0)
        except Timeout as error:
            raise UsageError(f"{self.path}: another training run is using it") from error
        with lock:
            for leftover in self.path.rglob(".*.partial"):  # of a run that was killed while it wrote
                leftover.unlink()
            yield

    def derived(self, recipe: Recipe) -> bytes | None:
        """What the run worked out from its data before its first step, if it has taken one."""
        try:
            return self._derived(recipe).read_bytes() if self.checkpoint.exists() else None
        except OSError as error:
            raise AsrError(f"{self._derived(recipe)}: {cause(error)}") from error

    def shortcuts(self) -> dict[str, Any] | None:
        """Those that the run's starting model took, if the run has taken a step."""
        return read_json(self.description).get("shortcuts", {}) if self.checkpoint.exists() else None

    def begin(self, recipe: Recipe, fingerprint: str, derived: bytes, **more: Mapping[str, Any]) -> None:
        description = {"version": _RUN_VERSION, "recipe": asdict(recipe), "data": fingerprint, **more}
        write_text(self.description, json.dumps(description, indent=2) + "\n")
        with replacing(self._derived(recipe)) as scratch:
            scratch.write_bytes(derived)

    def _derived(self, recipe: Recipe) -> Path:
        return self.path / ("start.json" if recipe.finetune.model else VOCABULARY_FILE)


def flattened(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in table.items():
        flat |= flattened(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat
