"""The models that one `--model` stands for. Each is downloaded and loaded only when it is first needed."""

import logging
import os
from collections import defaultdict
from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from threading import Lock

from asr.backends.base import Backend, naming_out_of_memory
from asr.backends.kernels import seconds_for_each_weight
from asr.errors import AsrError, CannotLoad
from asr.families import AUTO, ROLES, load_model, model_cards, model_names
from asr.families.base.family import CHECKPOINT_FILE, MODEL_FILE
from asr.families.base.model import SpeechModel
from asr.families.hub import is_here, locate
from asr.text.languages import LANGUAGE_NAMES, language_code

logger = logging.getLogger("asr")

# A step of the live model puts so many frames through so many weights. It comes every 0.64 s, and has other work too.
_LIVE_FRAMES, _LIVE_WEIGHTS, _LIVE_SECONDS = 20, 6e8, 0.3
TOO_SLOW = f"this processor is too slow for {ROLES['live'][0]} live, so {ROLES['light'][0]} writes the captions"


class Loader:
    """Loads each model once, for one device. Threads can share it."""

    def __init__(self, backend: Backend, precision: str) -> None:
        self.backend, self._kernels = backend, backend.kernels(precision)
        wide = backend.wide_precision() if precision == "auto" else precision
        self._wide_kernels = self._kernels if wide == precision else backend.kernels(wide)
        self.loaded, self._locks = dict[str, SpeechModel](), defaultdict[str, Lock](Lock)

    def load(self, source: str | os.PathLike[str]) -> SpeechModel:
        """By name, hub id or folder."""
        with self._locks[source := os.fspath(source)]:
            if source not in self.loaded:
                model = load_model(locate(source))
                too_large = f"{source}: does not fit in the memory of {self.backend.device}; choose a smaller --model"
                with naming_out_of_memory(too_large):
                    model.prepare(self.backend, self._kernels if model.fits_fp16 else self._wide_kernels)
                model.name = source if _is_published(source) or not os.path.exists(source) else _folder_name(source)
                self.loaded[source] = model
            return self.loaded[source]

    @cached_property
    def keeps_up(self) -> bool:
        """Whether this device is fast enough for the live model of `auto`. That is known before the download."""
        seconds = seconds_for_each_weight(self._kernels, self.backend.device, _LIVE_FRAMES) * _LIVE_WEIGHTS
        if seconds > _LIVE_SECONDS:
            logger.warning("%s", TOO_SLOW)
        return seconds <= _LIVE_SECONDS

    def models(self, source: str | os.PathLike[str]) -> "ModelSet":
        """A model that is named is loaded now."""
        if source == AUTO:
            return ModelSet(None, self)
        return ModelSet(self.load(source), self, _is_published(os.fspath(source)))


class ModelSet:
    """The model that the user named, or those of `auto`. Either way, others help it in their `ROLES`."""

    def __init__(self, named: SpeechModel | None, loader: Loader | None = None, is_published: bool = True) -> None:
        """Without a `loader`, the named model works alone."""
        self.named, self._loader, self._names = named, loader, dict[str, str | AsrError]()
        self.is_published = is_published  # so its languages are known; a fine-tune may have learned another
        self.backend: Backend = (named or loader).backend  # type: ignore[union-attr]
        self._locks, self._missed = defaultdict[str, Lock](Lock), set[str]()

    @property
    def main(self) -> SpeechModel:
        return self.named or self.needed("main")

    @cached_property
    def main_languages(self) -> Collection[str]:
        """Of `auto`. They are known before the download."""
        return model_cards()[ROLES["main"][0]].languages

    @property
    def keeps_up(self) -> bool:
        return not self._loader or self._loader.keeps_up

    def for_language(self, language: str | None) -> SpeechModel:
        if self.named:
            return self.named
        if language is None or language in self.main_languages:
            tokenizer = (main := self.main).tokenizer
            if language is None or language in (tokenizer.languages or [tokenizer.language]):
                return main
        return self.needed("fallback")

    def check_language(self, language: str | None) -> str | None:
        """As a tokenizer does."""
        return self.named.tokenizer.check_language(language) if self.named else language_code(language, LANGUAGE_NAMES)

    def loaded(self, name: str | None) -> SpeechModel | None:
        """The one that a segment names."""
        return (self._loader and self._loader.loaded.get(name or "")) or self.named

    def helper(self, role: str) -> SpeechModel | None:
        """None if no model for that role can be had, and the main one must do without."""
        if not self._loader:
            return None
        if isinstance(error := self._name(role), str):
            return self.needed(role)
        if not self.named and not any(map(is_here, ROLES["main"])):
            raise CannotLoad(str(error))
        if role not in self._missed:
            self._missed.add(role)
            logger.warning("%s; until then, %s works without its help", error, self.main.name)
        return None

    def needed(self, role: str) -> SpeechModel:
        assert self._loader
        try:
            if isinstance(name := self._name(role), AsrError):
                raise name
            return self._loader.load(name)
        except AsrError as error:
            raise CannotLoad(str(error)) from None

    def _name(self, role: str) -> str | AsrError:
        """Settled once, so that no later window waits for the network again."""
        with self._locks[role]:
            if role not in self._names:
                self._names[role] = _best_available(role)
            return self._names[role]


def _best_available(role: str) -> str | AsrError:
    wanted, *others = ROLES[role]
    try:
        locate(wanted)
        return wanted
    except AsrError as error:
        if other := next(filter(is_here, others), None):
            logger.warning("%s; until then, %s is used in its place", error, other)
        return other or error


def _is_published(source: str) -> bool:
    return source in (names := model_names()) or source in names.values()


def _folder_name(source: str) -> str:
    """Without its path, which a transcript should not give away."""
    path = Path(os.path.abspath(source))
    return path.parent.name if path.name in (MODEL_FILE, CHECKPOINT_FILE) else path.name.removesuffix(".safetensors")
