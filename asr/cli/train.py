"""`asr train`."""

import argparse
from importlib import import_module
from pathlib import Path
from typing import Any

from asr.cli.shared import add_machine_flags
from asr.errors import AsrError, cause
from asr.train.cluster import Cluster
from asr.train.recipe_files import load_recipe


def register(commands: Any) -> None:
    parser = commands.add_parser("train", help="train a model from a recipe; the same command resumes")
    parser.add_argument("recipe", metavar="RECIPE", help="a TOML file, or a name such as an4/transformer")
    parser.add_argument("--data", type=Path, required=True, metavar="DIR", help="holds the recipe's splits")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="new or empty, or this run's own")
    parser.add_argument("--max-steps", type=_step_count, metavar="N", help="the run's length; schedules scale to it")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="change a key of the recipe")
    add_machine_flags(parser)
    parser.set_defaults(run=run)


def run(flags: argparse.Namespace) -> int:
    length = [f"train.steps={flags.max_steps}"] if flags.max_steps else []
    recipe = load_recipe(flags.recipe, [*flags.set, *length])

    try:
        import_module("torchaudio")
    except (ImportError, OSError, RuntimeError) as error:
        raise AsrError(f"training needs a torchaudio that was built for this torch: {cause(error)}") from error

    from asr.kernels.choose import use_threads
    from asr.train.evaluation import describe
    from asr.train.pipeline import train

    use_threads(flags.threads)
    results = train(recipe, flags.data, flags.out, flags.device, flags.precision)
    if Cluster.from_environment().is_leader:
        for name, summary in results["scores"].items():
            print(f"{name}: {describe(summary)}")
    return 0


def _step_count(text: str) -> int:
    if not (text.isdecimal() and int(text)):
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)
