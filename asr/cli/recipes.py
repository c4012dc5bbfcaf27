"""`asr recipes`."""

import argparse
from typing import Any

from asr.cli.console import show
from asr.train.recipe_files import as_toml, describe_recipe, shipped_recipes


def register(commands: Any) -> None:
    parser = commands.add_parser("recipes", help="list the recipes with their results, or print one to copy")
    parser.add_argument("name", nargs="?", metavar="NAME", help="a recipe's name or file, to print with every key")
    parser.set_defaults(run=run)


def run(flags: argparse.Namespace) -> int:
    if flags.name:
        show(as_toml(flags.name))
        return 0
    recipes = sorted(shipped_recipes().items(), key=lambda each: each[0].count("/"))  # the variants last
    width = max(len(name) for name, _ in recipes)
    for name, path in recipes:
        purpose, result = describe_recipe(path)
        show(f"{name:{width}}  {result}\n" + (f"{'':{width}}  {purpose}\n" if name.count("/") == 1 else ""))
    return 0
