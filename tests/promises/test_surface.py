"""Programs rely on every name in surface.txt. Names may be added to it on purpose, and never taken out."""

import inspect
from dataclasses import fields, is_dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Literal, get_args, get_origin, get_type_hints

import asr
from asr.cli.main import build_parser
from asr.streaming.stream import Stream, Update
from asr.train.recipe import Recipe
from asr.transcribe.options import Options
from asr.transcribe.transcript import Disagreement
from asr.web.openai_routes import openai_routes


def python_names():
    def parameters(function):
        return f"({', '.join(name for name in inspect.signature(function).parameters if name != 'self')})"

    yield "asr", [*asr.__all__, "load" + parameters(asr.load)]
    for kind in (asr.Recognizer, Options, asr.Transcript, asr.Segment, asr.Word, Disagreement, Stream, Update):
        members = {name: each for name, each in vars(kind).items() if not name.startswith("_")}
        names = [field.name for field in fields(kind) if field.name[0] != "_"] if is_dataclass(kind) else []
        names += [name + parameters(each) if inspect.isfunction(each) else name for name, each in members.items()]
        yield kind.__name__, list(dict.fromkeys(names))


def flags():
    for name, command in build_parser()._actions[-1].choices.items():
        yield f"asr {name}", [(action.option_strings or [action.metavar])[-1] for action in command._actions[1:]]


def recipe_keys(table, path):
    hints = get_type_hints(table)
    yield (
        path,
        [f"{key}={'|'.join(get_args(hint))}" if get_origin(hint) is Literal else key for key, hint in hints.items()],
    )
    for key, hint in hints.items():
        for member in filter(is_dataclass, (hint, *get_args(hint))):
            yield from recipe_keys(member, f"{path}.{key}")


def surface():
    routes = "/v1", [route.path for route in openai_routes(SimpleNamespace(registry=SimpleNamespace(labels=[])))]
    groups = [*python_names(), *flags(), routes, *recipe_keys(Recipe, "recipe")]
    return [f"{owner}: {' '.join(names)}" for owner, names in groups]


def test_the_public_names_are_the_listed_ones():
    assert surface() == Path(__file__).with_name("surface.txt").read_text().splitlines()
