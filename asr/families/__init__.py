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


def model_names() -> dict[str, str]:
    """The short names of published models, with their hub ids."""
    return {name: repository for family in FAMILIES for name, repository in family.names.items()}


def model_cards() -> dict[str, Card]:
    """Those of the names that the app offers, with its default first."""
    return {name: card for family in FAMILIES for name, card in family.cards.items()}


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
