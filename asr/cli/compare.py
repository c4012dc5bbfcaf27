"""`asr compare`."""

import argparse
from pathlib import Path
from typing import Any

from asr.cli.console import show
from asr.errors import UsageError


def register(commands: Any) -> None:
    parser = commands.add_parser("compare", help="put training runs side by side: settings, curves and WER")
    parser.add_argument(
        "runs", nargs="+", type=Path, metavar="RUN", help="an --out of asr train; the first is the base"
    )
    curves = "where the curves are drawn: .png, .svg or .pdf (default: compare.png)"
    parser.add_argument("--plot", type=Path, default=Path("compare.png"), metavar="FILE", help=curves)
    parser.set_defaults(run=run)


def run(flags: argparse.Namespace) -> int:
    if flags.plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise UsageError(f"{flags.plot}: the plot must be a .png, .svg or .pdf file")

    from asr.train.comparison import Run, differences, plot_curves, scores

    runs = [Run.read(path) for path in flags.runs]
    show(f"{differences(runs)}\n\n{scores(runs)}\n\n")
    plot_curves(runs, flags.plot)
    show(f"curves: {flags.plot}\n")
    return 0
