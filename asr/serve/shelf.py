"""The models that a server offers. Visitors name them by label, and so can reach no other model or path."""

import os
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

from asr.errors import UsageError
from asr.transcribe.recognizer import Recognizer


class Shelf:
    def __init__(self, models: Sequence[str], load: Callable[[str], Recognizer]) -> None:
        self._sources: dict[str, str] = {}
        for model in dict.fromkeys(models):
            name = label = Path(os.path.abspath(model)).name if os.path.exists(model) else model
            while label in self._sources:
                label = f"{name}-{len(self._sources) + 1}" if label == name else f"{label}+"
            self._sources[label] = model
        self.labels = list(self._sources)
        self._load, self._loaded = load, dict[str, Recognizer]()
        self._locks = {label: threading.Lock() for label in self.labels}

    def get(self, label: str | None) -> Recognizer:
        """The first model, if none is named. Loads it on first use."""
        label = label or self.labels[0]
        if label not in self._sources:
            raise UsageError(f"this server has no model {label[:80]!r}; it has: {', '.join(self.labels)}")
        with self._locks[label]:
            if label not in self._loaded:
                self._loaded[label] = self._load(self._sources[label])
            return self._loaded[label]
