"""Finds a recipe's TOML file, follows `extends`, and applies `--set`."""

import os
import tomllib
from collections.abc import Sequence
from dataclasses import asdict
from functools import reduce
from itertools import takewhile
from pathlib import Path
from typing import Any

import tomli_w

from asr.errors import AsrError, UsageError, suggestion
from asr.families.base.family import RUN_FILE
from asr.files import read_json, read_text
from asr.model.config import PretrainedFrontend
from asr.schema import parse
from asr.train.recipe import Recipe

_RESULT = "Result: "
_PACKAGE = Path(__file__).parent.parent
# A wheel carries the recipes inside the package; a checkout has them beside it.
_SHIPPED = _PACKAGE / "recipes" if (_PACKAGE / "recipes").is_dir() else _PACKAGE.parent / "recipes"


def shipped_recipes() -> dict[str, Path]:
    return {path.relative_to(_SHIPPED).with_suffix("").as_posix(): path for path in sorted(_SHIPPED.rglob("*.toml"))}


def load_recipe(name: str, settings: Sequence[str] = ()) -> Recipe:
    """`settings` are `key=value`, where a value is TOML, or else plain text."""
    table = _table(name, settings)
    try:
        return parse(Recipe, table)
    except UsageError as error:
        raise UsageError(f"{name}: {error}") from error


def is_on_pretrained_encoder(name: str, settings: Sequence[str]) -> bool:
    """Known before the recipe is checked, since it may not name that encoder yet."""
    match _table(name, settings):
        case {"model": {"frontend": "pretrained" | {"kind": "pretrained"}}}:
            return True
    return False


def describe_recipe(path: Path) -> tuple[str, str]:
    """What it is for and what it gave, from its opening comments. Neither is passed on to a recipe that extends it."""
    comments = _opening_comments(path)
    result = next((line.removeprefix(_RESULT) for line in comments if line.startswith(_RESULT)), "never run in full")
    return next((line for line in comments if not line.startswith(_RESULT)), ""), result


def as_toml(name: str) -> str:
    """With every key filled in, so that it stands alone. A copy will be changed, so it claims no result."""
    comments = [line for line in _opening_comments(_find(name, Path())) if not line.startswith(_RESULT)]
    return "".join(f"# {line}\n" for line in comments) + recipe_toml(load_recipe(name))


def recipe_toml(recipe: Recipe) -> str:
    unused = "model" if recipe.finetune.model else "finetune"
    return tomli_w.dumps({key: value for key, value in asdict(recipe).items() if key != unused})


def _table(name: str, settings: Sequence[str]) -> dict[str, Any]:
    return reduce(_merged, map(_parse_setting, settings), _read(_find(name, Path()), []))


def _opening_comments(path: Path) -> list[str]:
    return [line[1:].strip() for line in takewhile(lambda line: line.startswith("#"), read_text(path).split("\n"))]


def _find(name: str, beside: Path) -> Path:
    if os.path.isfile(beside / name):
        return beside / name
    shipped = shipped_recipes()
    if name not in shipped and os.path.isfile(beside / name / RUN_FILE):
        return beside / name / RUN_FILE
    if name.removesuffix(".toml") not in shipped:
        hint = suggestion(name, shipped) or f" (there are: {', '.join(key for key in shipped if key.count('/') == 1)})"
        raise UsageError(f"{name}: no such file, and no recipe of that name{hint}")
    return shipped[name.removesuffix(".toml")]


def _read(path: Path, children: list[Path]) -> dict[str, Any]:
    if path.resolve() in children:
        raise UsageError(f"{path}: extends itself")
    try:
        table = read_json(path).get("recipe") if path.name == RUN_FILE else tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path}: not valid TOML: {error}") from error
    except AsrError as error:
        raise UsageError(str(error)) from error
    if not table:
        raise UsageError(f"{path}: is empty")
    if "extends" not in table:
        return table
    parent = table.pop("extends")
    if not isinstance(parent, str):
        raise UsageError(f"{path}: extends must be the name or the path of one recipe")
    return _merged(_read(_find(parent, path.parent), [*children, path.resolve()]), table)


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        old = merged.get(key)
        if isinstance(value, dict) and isinstance(old, str):
            old = {"kind": old}  # a variant that was given by its bare name
        inherits = (
            isinstance(value, dict) and isinstance(old, dict) and _is_same_kind(old.get("kind"), value.get("kind"))
        )
        merged[key] = _merged(old, value) if inherits and old else value
    return merged


def _is_same_kind(old: object, new: object) -> bool:
    """Another kind of variant inherits no settings. Those of an unnamed kind suit any, but a pretrained frontend."""
    return new in (None, old) or (old is None and new != PretrainedFrontend.kind)


def _parse_setting(setting: str) -> dict[str, Any]:
    key, equals, text = setting.partition("=")
    if not equals or not key.strip():
        raise UsageError(f"--set takes key=value, not {setting!r}")
    try:
        value = tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        # A shell takes the quotes out of ["a","b"].
        is_list = text.startswith("[") and text.endswith("]")
        value = [item.strip() for item in text[1:-1].split(",")] if is_list else text
    for name in reversed(key.strip().split(".")):
        value = {name: value}
    return value
