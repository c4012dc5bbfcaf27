"""What a decoder step would ask of a GPU, counted on the stand-in device. It needs no GPU."""

from pathlib import Path

import torch

from asr.audio import SAMPLE_FILE
from asr.audio.recording import Recording
from asr.audio.windows import cut_windows
from asr.families.base.model import SearchOptions
from asr.recognizer import loader_for
from asr.yield_points import at_yield_points
from tests.stand_in import stand_in_cuda


def decode_step() -> dict[str, float]:
    """Tiny on the bundled sample, with beam 5 and the default checks: a whole search, divided by its steps."""
    windows, steps = list(cut_windows(Recording(SAMPLE_FILE).blocks(), 30)), []
    with stand_in_cuda() as counts:
        model = loader_for("cuda", "fp32").load("tiny")  # a CPU is slow at fp16, which adds only casts
        with torch.inference_mode():
            encoded = model.encode(windows)
            model.decoder_state(encoded)
            counts.reset()
            prompt = model.tokenizer.prompt("en", "transcribe", "")
            with at_yield_points(lambda: steps.append(None)):
                model.search(encoded, [prompt], SearchOptions(5))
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
        model = loader_for("cuda", "fp32").load(name)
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
