"""Draws, side by side, where several trained models look while they write one true transcript."""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import torch

from asr.audio import SAMPLE_RATE, Samples
from asr.audio.windows import Window
from asr.recognizer import load_for_inference
from asr.transcribe.options import Options
from asr.transcribe.task import DecodingTask
from benchmarks.long_audio import joined


def attention_of(folder: Path, samples: Samples, text: str) -> torch.Tensor:
    """[tokens, frames]: the mean of the model's alignment heads."""
    model = load_for_inference(folder, precision="fp32")
    window = Window(0.0, samples, np.zeros(0, np.float32))
    return DecodingTask(model, Options()).force_align(window, model.tokenizer.encode(text), None).hypothesis.attention


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("manifest", type=Path)
    parser.add_argument("picture", type=Path)
    parser.add_argument("models", type=Path, nargs="+")
    parser.add_argument("--seconds", type=float, default=3, help="utterances are joined to at least this length")
    flags = parser.parse_args()
    samples, text = joined(flags.manifest, flags.seconds)[0]
    columns = min(len(flags.models), 3)
    rows = -(-len(flags.models) // columns)
    figure, axes = plt.subplots(
        rows, columns, figsize=(10, 0.6 + 2.5 * rows), sharex=True, sharey=True, layout="constrained"
    )
    for folder, axis in zip(flags.models, np.ravel(axes), strict=False):
        attention = attention_of(folder, samples, text)
        extent = 0, len(samples) / SAMPLE_RATE, 0, len(attention)
        # The root, so that thinly spread attention shows too.
        axis.imshow(
            attention.sqrt(),
            aspect="auto",
            origin="lower",
            extent=extent,
            cmap="Blues",
            vmin=0,
            vmax=0.7,
            interpolation="antialiased",
        )
        axis.set_title(folder.name)
    figure.supxlabel("seconds")
    figure.supylabel("tokens")
    figure.savefig(flags.picture, dpi=90)


if __name__ == "__main__":
    main()
