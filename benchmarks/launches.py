"""What a decoder step and a training step would ask of a GPU, counted on the stand-in device. It needs no GPU."""

import argparse
import json
from pathlib import Path

import torch

from asr.audio import SAMPLE_FILE
from asr.audio.recording import Recording
from asr.audio.windows import cut_windows
from asr.families.base.model import SearchOptions
from asr.recognizer import load_for_inference
from benchmarks.measure import print_header, print_row
from benchmarks.stand_in import stand_in_cuda


def decode_step() -> dict[str, float]:
    """Tiny on the bundled sample, with beam 5 and the default checks: a whole search, divided by its steps."""
    windows, steps = list(cut_windows(Recording(SAMPLE_FILE).blocks(), 30)), []
    with stand_in_cuda() as counts:
        model = load_for_inference("tiny", "cuda", "fp32")  # a CPU is slow at fp16, which adds only casts
        with torch.inference_mode():
            encoded = model.encode(windows, on_step=lambda: steps.append(None))
            model.decoder_state(encoded)
            steps.clear()
            counts.reset()
            prompt = model.tokenizer.prompt("en", "transcribe", "")
            model.search(encoded, [prompt], SearchOptions(5, prune=True, guard=True))
    return {
        "operators": round(counts.operators / len(steps)),
        "host_waits": len(counts.waits) / len(steps),
        "attention_shapes": len(counts.attention_shapes),
        "steps": len(steps),
        "replayed_steps": counts.replays,
    }


def transducer_step(name: str | Path) -> dict[str, float]:
    """A greedy search of the bundled sample, divided by its steps."""
    windows, steps = list(cut_windows(Recording(SAMPLE_FILE).blocks(), 30)), []
    with stand_in_cuda() as counts:
        model = load_for_inference(name, "cuda", "fp32")
        advance = model.module.head.advance
        model.module.head.advance = lambda *given: steps.append(None) or advance(*given)
        with torch.inference_mode():
            encoded = model.encode(windows)
            counts.reset()
            model.search(encoded, [[]], SearchOptions(1))
    return {
        "operators": round(counts.operators / len(steps)),
        "host_waits": len(counts.waits) / len(steps),
        "attention_shapes": len(counts.attention_shapes),
        "steps": len(steps),
    }


def main() -> None:
    from benchmarks.train_launches import train_step

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--transducer", metavar="MODEL", help="count this model's search too, such as parakeet's")
    flags, counts = parser.parse_args(), {"decode_step": decode_step(), "train_step": train_step()}
    if flags.transducer:
        counts["transducer_step"] = transducer_step(flags.transducer)
    if flags.json:
        print(json.dumps(counts))
        return
    print_header("Work", "Operators", "Host waits", "Attention shapes")
    for name, row in counts.items():
        print_row(name, row["operators"], f"{row['host_waits']:.2g}", row["attention_shapes"])


if __name__ == "__main__":
    main()
