"""Model families. Each is a folder here and a line in the table below; other code only asks what a model can do.

Imports no torch until a model is loaded.
"""

from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from asr.errors import AsrError
from asr.families.base.family import Card, Family
from asr.files import read_json

if TYPE_CHECKING:
    from asr.families.base.model import SpeechModel

_FOLDERS = [
    "whisper",
    "parakeet",
    "native",
]
FAMILIES: list[Family] = [import_module(f"{__name__}.{folder}").FAMILY for folder in _FOLDERS]

AUTO = "auto"
_MULTILINGUAL = "turbo", "large-v3", "large-v2", "medium", "small", "base", "tiny"
_LIGHT = "base", "tiny", "small", "medium", "turbo", "large-v3", "large-v2"
# What `auto` uses for each role. The first is downloaded; if it cannot be, the next one on this machine stands in.
ROLES = {
    "main": ("parakeet", *_MULTILINGUAL, "medium.en", "small.en", "base.en", "tiny.en"),  # for its own languages
    "fallback": _MULTILINGUAL,  # for the others, and wherever the main model fails
    "translator": ("small", "large-v3", "large-v2", "medium", "base", "tiny"),
    "light": _LIGHT,  # identifies languages, and captions wherever the next one cannot
    "live": ("parakeet", *_LIGHT),
}
_AUTO_PURPOSE = "Picks the most accurate model for each language. A rarer one adds a download."


def model_names() -> dict[str, str]:
    """The short names of published models, with their hub ids."""
    return {name: repository for family in FAMILIES for name, repository in family.names.items()}


def model_cards() -> dict[str, Card]:
    """What the app offers, with its default first."""
    cards = {name: card for family in FAMILIES for name, card in family.cards.items()}
    main, light = cards[ROLES["main"][0]], cards[ROLES["light"][0]]
    return {AUTO: Card(_AUTO_PURPOSE, main.megabytes + light.megabytes, light.languages), **cards}


def family_of(folder: Path) -> Family:
    config = folder / "config.json"
    return family_for(config if config.exists() else None, str(folder))


def family_for(config: Path | None, name: str) -> Family:
    return family_of_type(None if config is None else read_json(config).get("model_type", "unknown"), name)


def family_of_type(model_type: str | None, name: str) -> Family:
    for family in FAMILIES:
        if model_type in family.model_types:
            return family
    titles = f"{', '.join(family.title for family in FAMILIES[:-1])} or {FAMILIES[-1].title}"
    raise AsrError(f"{name}: holds a model of type {model_type!r}, not {titles}")


def load_model(folder: Path) -> "SpeechModel":
    """With its weights as they are stored. `SpeechModel.prepare` makes it fast."""
    return family_of(folder).load(folder)
