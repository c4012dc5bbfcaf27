"""Draws a finished run's dev history."""

import argparse
import json
from pathlib import Path

from matplotlib.figure import Figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path, help="the --out folder of asr train")
    parser.add_argument("picture", type=Path)
    flags = parser.parse_args()
    history = json.loads((flags.run / "results.json").read_text())["validation"]
    steps = [means["step"] for means in history]
    figure = Figure(figsize=(8, 2.8), layout="constrained")
    losses, accuracy = figure.subplots(1, 2)
    for name, label in (("cross_entropy", "cross entropy"), ("ctc", "CTC")):
        losses.plot(steps, [means[name] for means in history], label=label)
    losses.set(title="Dev loss per token", xlabel="step", ylim=(0, 4))
    losses.legend()
    accuracy.plot(steps, [means["accuracy"] for means in history])
    accuracy.set(title="Dev token accuracy", xlabel="step", ylim=(0, 1))
    figure.savefig(flags.picture, dpi=100)


if __name__ == "__main__":
    main()
