"""Builds nested frozen dataclasses from JSON or TOML tables, refusing unknown keys and bad values."""

import math
from dataclasses import MISSING, dataclass, fields, is_dataclass
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from asr.errors import UsageError, suggestion

T = TypeVar("T")


@dataclass(frozen=True)
class Range:
    holds: Any  # a predicate on the value
    description: str


Count = Annotated[int, Range(lambda value: value >= 1, "at least 1")]
Natural = Annotated[int, Range(lambda value: value >= 0, "0 or more")]
Positive = Annotated[float, Range(lambda value: value > 0, "above 0")]
Weight = Annotated[float, Range(lambda value: value >= 0, "0 or more")]
Fraction = Annotated[float, Range(lambda value: 0 <= value <= 1, "from 0 to 1")]
Probability = Annotated[float, Range(lambda value: 0 <= value < 1, "at least 0 and below 1")]

_TYPE_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


def parse(kind: type[T], table: Any, key: str = "") -> T:
    """A `kind` from `table`. A union of dataclasses is told apart by each member's `kind` field."""
    if not isinstance(table, dict):
        raise UsageError(f"{key} must be a table, not {table!r}")
    prefix = f"{key}." if key else ""
    hints = get_type_hints(kind, include_extras=True)
    for name in table.keys() - hints.keys():
        nearest = suggestion(prefix + name, _keys(kind, prefix)) or f" (valid here: {', '.join(hints)})"
        raise UsageError(f"unknown key {prefix}{name}{nearest}")
    values = {}
    for field in fields(kind):  # type: ignore[arg-type]
        if field.name in table:
            values[field.name] = _value(hints[field.name], table[field.name], prefix + field.name)
        elif field.default is MISSING:
            raise UsageError(f"{prefix}{field.name} is missing")
    return kind(**values)


def _keys(kind: Any, prefix: str) -> list[str]:
    hints = get_type_hints(kind).items()
    nested = [key for name, hint in hints if is_dataclass(hint) for key in _keys(hint, f"{prefix}{name}.")]
    return [prefix + name for name, _ in hints] + nested


def _value(hint: Any, value: Any, key: str) -> Any:
    origin, arguments = get_origin(hint), get_args(hint)
    if origin is Annotated:
        value = _value(arguments[0], value, key)
        if not arguments[1].holds(value):
            raise UsageError(f"{key} must be {arguments[1].description}, not {value!r}")
        return value
    if origin is Literal:
        return _choice(value, arguments, key)
    if origin in (Union, UnionType):
        members = [member for member in arguments if member is not NoneType]
        if value is None and NoneType in arguments:
            return None
        return _value(members[0], value, key) if len(members) == 1 else _variant(members, value, key)
    if origin is tuple:
        if isinstance(value, str) and arguments[0] is str:
            value = value.split(",")
        if not isinstance(value, list | tuple):
            raise UsageError(f"{key} must be a list, not {value!r}")
        if arguments[-1] is not Ellipsis and len(value) != len(arguments):
            raise UsageError(f"{key} must have {len(arguments)} items, not {len(value)}")
        return tuple(_value(arguments[0], item, f"{key}[{index}]") for index, item in enumerate(value))
    if isinstance(hint, type) and is_dataclass(hint):
        return _variant([hint], value, key) if hasattr(hint, "kind") else parse(hint, value, key)
    if hint is float and type(value) is int:
        return float(value)
    if type(value) is not hint or (hint is float and not math.isfinite(value)):
        raise UsageError(f"{key} must be {_TYPE_NAMES[hint]}, not {value!r}")
    return value


def _choice(value: Any, choices: tuple[str, ...], key: str) -> str:
    if value not in choices:
        raise UsageError(f"{key} must be one of {', '.join(choices)}, not {value!r}{suggestion(str(value), choices)}")
    return value


def _variant(members: list[Any], value: Any, key: str) -> Any:
    """The first member is the default, and a bare name stands for that variant with its default settings."""
    by_kind = {member.kind: member for member in members}
    table = value if isinstance(value, dict) else {"kind": value}
    return parse(by_kind[_choice(table.get("kind", members[0].kind), tuple(by_kind), f"{key}.kind")], table, key)
