"""Builds nested frozen dataclasses from JSON or TOML tables, with pydantic, and puts its first error in one line."""

from collections.abc import Callable, Iterator
from dataclasses import is_dataclass
from functools import cache
from typing import Annotated, Any, TypeVar, get_args, get_type_hints

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Discriminator, Strict, TypeAdapter, ValidationError

from asr.errors import UsageError, suggestion

T = TypeVar("T")
_EXPECTED = {
    "bool": "true or false",
    "int": "a whole number",
    "float": "a number",
    "finite": "a number",
    "string": "text",
    "tuple": "a list",
    "dataclass": "a table",
}  # by the first word of pydantic's type of error


def must_be(holds: Callable[[Any], object], description: str) -> AfterValidator:
    def check(value: T) -> T:
        if not holds(value):
            raise ValueError(description)
        return value

    return AfterValidator(check)


def by_kind(default: Any) -> tuple[Discriminator, BeforeValidator]:
    """For a union of variants that is told apart by `kind`. A bare name stands for one with default settings."""

    def with_kind(value: Any) -> Any:
        return {"kind": default.kind} | value if isinstance(value, dict) else {"kind": value}

    return Discriminator("kind"), BeforeValidator(with_kind)


Integer = Annotated[int, Strict()]  # so that `true` is not taken for 1
Number = Annotated[float, Strict()]
Count = Annotated[Integer, must_be(lambda value: value >= 1, "at least 1")]
Natural = Annotated[Integer, must_be(lambda value: value >= 0, "0 or more")]
Positive = Annotated[Number, must_be(lambda value: value > 0, "above 0")]
Weight = Annotated[Number, must_be(lambda value: value >= 0, "0 or more")]
Fraction = Annotated[Number, must_be(lambda value: 0 <= value <= 1, "from 0 to 1")]
Probability = Annotated[Number, must_be(lambda value: 0 <= value < 1, "at least 0 and below 1")]
Names = Annotated[tuple[str, ...], BeforeValidator(lambda value: value.split(",") if isinstance(value, str) else value)]


def parse(kind: type[T], table: Any, key: str = "") -> T:
    """`key` says where the `table` lies, for the message."""
    try:
        return _adapter(kind).validate_python([table])[0]  # type: ignore[arg-type]
    except ValidationError as failure:
        error, names = failure.errors()[0], dict(_keys(kind))
    path = ""
    for part in error["loc"][1:]:
        is_variant = (
            names.get(path.lstrip(".")) and f"{path}.{part}".lstrip(".") not in names and part != error["loc"][-1]
        )
        path += "" if is_variant else f"[{part}]" if isinstance(part, int) else f".{part}"
    where, value, context = (key + path).lstrip("."), error["input"], error.get("ctx", {})
    if error["type"] == "missing":
        raise UsageError(f"{where} is missing")
    if error["type"] == "unexpected_keyword_argument":
        siblings = [name.rpartition(".")[2] for name in names if name.rpartition(".")[0] == where.rpartition(".")[0]]
        hint = suggestion(where, names.keys() - {where.rpartition(".")[0]}) or f" (valid here: {', '.join(siblings)})"
        raise UsageError(f"{where} is for another kind" if where in names else f"unknown key {where}{hint}")
    if listed := context.get("expected_tags") or context.get("expected"):
        value, choices = context.get("tag", value), listed.split("'")[1::2]
        raise UsageError(f"{where} must be one of {', '.join(choices)}, not {value!r}{suggestion(str(value), choices)}")
    expected = context.get("error") or _EXPECTED.get(error["type"].partition("_")[0])
    raise UsageError(f"{where} must be {expected}, not {value!r}" if expected else f"{where}: {error['msg']}")


@cache
def _adapter(kind: Any) -> TypeAdapter:
    """In a list, since only then do plain dataclasses take these settings."""
    return TypeAdapter(list[kind], config=ConfigDict(extra="forbid", allow_inf_nan=False))


def _keys(kind: Any, prefix: str = "") -> Iterator[tuple[str, bool]]:
    """Every key below `kind`, and whether it picks a variant."""
    for name, hint in get_type_hints(kind).items():
        yield prefix + name, len(variants := [each for each in (hint, *get_args(hint)) if is_dataclass(each)]) > 1
        for variant in variants:
            yield from _keys(variant, f"{prefix}{name}.")
