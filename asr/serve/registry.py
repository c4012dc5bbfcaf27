"""The models that a server offers. Visitors name them by label, and so can reach no other model or path."""

import logging
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from asr.errors import CannotLoad, UsageError
from asr.families import model_cards
from asr.families.base.family import Card
from asr.families.hub import is_here
from asr.families.model_set import ModelSet
from asr.text.languages import LANGUAGE_NAMES


class ModelRegistry:
    def __init__(self, models: Sequence[str], load: Callable[[str], ModelSet]) -> None:
        self._sources: dict[str, str] = {}
        for model in dict.fromkeys(models):
            name = label = Path(os.path.abspath(model)).name if os.path.exists(model) else model
            while label in self._sources:
                label = f"{name}-{len(self._sources) + 1}" if label == name else f"{label}+"
            self._sources[label] = model
        self.labels = list(self._sources)
        self._load, self._loaded = load, dict[str, ModelSet]()

    def label(self, name: str | None) -> str:
        """The first model's, if none is named."""
        if name and name not in self._sources:
            raise UsageError(f"this server has no model {name[:80]!r}; it has: {', '.join(self.labels)}")
        return name or self.labels[0]

    def get(self, name: str | None) -> ModelSet:
        """Loads it on first use."""
        if (label := self.label(name)) not in self._loaded:
            self._loaded[label] = self._load(self._sources[label])
        return self._loaded[label]

    def menu(self) -> list[dict[str, Any]]:
        """For the page: what each model is good for, what is still to be downloaded, and its languages by name."""
        cards, rows = model_cards(), []
        for label, source in self._sources.items():
            card = cards.get(source, Card("", 0, LANGUAGE_NAMES))
            model = self._loaded[label].named if label in self._loaded else None
            codes = (model.tokenizer.languages or [model.tokenizer.language]) if model else card.languages
            languages = {code: name for code, name in LANGUAGE_NAMES.items() if code in codes}
            languages |= {"zh-CN": "Chinese (simplified)", "zh-TW": "Chinese (traditional)"} if "zh" in codes else {}
            facts = {"purpose": card.purpose, "megabytes": card.megabytes, "is_here": bool(model or is_here(source))}
            rows.append({"label": label, **facts, "languages": sorted(languages.items(), key=lambda each: each[1])})
        return rows


def hidden_cause(model: str, error: Exception) -> CannotLoad:
    """For a visitor. The error's own text has paths and a library's words, which are for the server's owner."""
    logging.getLogger("asr").error("%s cannot be loaded: %s", model, error)
    return CannotLoad(f"{model} cannot be loaded, so choose another; the server's log says why")
