"""`asr train`."""

import argparse
import json
from pathlib import Path
from typing import Any

from asr.cli.console import show
from asr.cli.shared import add_machine_flags, whole_number
from asr.cluster import Cluster
from asr.train.recipe_files import is_on_pretrained_encoder, load_recipe
from asr.train.run_folder import RunFolder
from asr.transcribe.options import PRECISIONS


def register(commands: Any) -> None:
    parser = commands.add_parser("train", help="train a model from a recipe; the same command resumes")
    parser.add_argument("recipe", metavar="RECIPE", help="a name such as an4/transformer, a TOML file, or a run")
    parser.add_argument("--data", type=Path, required=True, metavar="DIR", help="holds the recipe's splits")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="new or empty, or this run's own")
    parser.add_argument("--max-steps", type=whole_number(1, 10**9), metavar="N", help="the run's length")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="change a key of the recipe")
    parser.add_argument("--model", metavar="NAME|DIR", help="the model to fine-tune, or whose encoder to use")
    parser.add_argument("--language", metavar="L", help="for fine-tuning: the corpus's, as in de or de,es")
    add_machine_flags(parser, [name for name in PRECISIONS if name != "int8"])
    parser.set_defaults(run=run)


def run(flags: argparse.Namespace) -> int:
    is_on_encoder = flags.model and is_on_pretrained_encoder(flags.recipe, flags.set)
    model_key = "model.frontend.model" if is_on_encoder else "finetune.model"
    keys = {"train.steps": flags.max_steps, model_key: flags.model, "finetune.language": flags.language}
    own = [f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in keys.items() if value]
    recipe = load_recipe(flags.recipe, [*flags.set, *own])
    RunFolder(flags.out).check(recipe)

    from asr.backends.select import use_threads
    from asr.evaluate.scoring import describe
    from asr.train.pipeline import train

    use_threads(flags.threads)
    results = train(recipe, flags.data, flags.out, flags.device, flags.precision)
    if Cluster.from_environment().is_rank_zero:
        for name, summary in results["scores"].items():
            if before := results.get("before", {}).get(name):
                show(f"{name}, before: {describe(before)}\n{name}, after:  {describe(summary)}\n")
            else:
                show(f"{name}: {describe(summary)}\n")
    return 0
