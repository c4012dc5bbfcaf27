"""Where the time of transcribing a file on one thread goes, and how near each stage comes to the processor's best."""

import argparse
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from functools import wraps
from pathlib import Path

import torch

import asr
from asr.audio.vad import Vad
from asr.backends.cpu.attention import BagAttention
from asr.backends.cpu.autotune import LINEARS, choose_kernels
from asr.backends.kernels import CastAttention
from asr.cli.process import limit_kernel_caches, tune_process
from asr.data.corpus import read_corpus
from asr.model.attention import AttentionKernel
from asr.model.conformer import RelativeAttentionKernel
from asr.search.state import SearchState
from asr.transcribe.task import DecodingTask
from benchmarks.measure import describe_machine, print_header, print_row
from benchmarks.speed import write_joined


class Clock:
    """Charges each moment to the innermost stage that is running."""

    def __init__(self) -> None:
        self.seconds, self.products = Counter(), Counter()
        self._stages, self._since = ["Reading audio, checks and word times"], time.thread_time()

    def watch(self, owner: object, method: str, stage: str, products: Callable[..., float] | None = None) -> None:
        original = getattr(owner, method)

        @wraps(original)
        def timed(*given: object, **named: object) -> object:
            self.charge()
            self._stages.append(stage)
            result = original(*given, **named)
            self.charge()
            self.products[self._stages.pop()] += products(result, *given) if products else 0
            return result

        setattr(owner, method, timed)

    def charge(self) -> None:
        before, self._since = self._since, time.thread_time()
        self.seconds[self._stages[-1]] += self._since - before


def of_linear(result: torch.Tensor, x: torch.Tensor) -> float:
    return result.numel() * x.shape[-1]


def of_attention(_: object, queries: torch.Tensor, keys: torch.Tensor, *rest: object) -> float:
    return 2 * queries.numel() * keys.shape[2]


def of_bags(_: object, queries: torch.Tensor, owners: torch.Tensor, keys: torch.Tensor, *rest: object) -> float:
    return of_attention(_, queries, keys)


def best_rate(name: str) -> float:
    layer, x, times = LINEARS[name](torch.randn(2048, 512), None), torch.randn(1500, 512), []
    for _ in range(20):
        began = time.perf_counter()
        layer(x)
        times.append(time.perf_counter() - began)
    return 1500 * 512 * 2048 / min(times) / 1e9


def watched(recognizer: asr.Recognizer) -> Clock:
    clock, model = Clock(), recognizer._model.module
    clock.watch(Vad, "probabilities", "VAD")
    clock.watch(DecodingTask, "_decode", "Search: beams and caches")
    clock.watch(SearchState, "_scores", "Search: softmax and scorers")
    clock.watch(recognizer._model, "encode_samples", "Filterbank, convolutions and merging")
    if hasattr(model, "decoder"):
        clock.watch(model.decoder, "forward", "Decoder: norms and the rest")
    for block in model.encoder.blocks:
        clock.watch(block, "forward", "Encoder: norms and the rest")
    for name, module in model.named_modules():
        stack = "Encoder" if name.startswith("encoder") or name.endswith(".key_value") else "Decoder"
        if type(module).__name__.endswith("Linear"):
            clock.watch(
                module, "forward", f"{stack}: {'vocabulary' if 'embedding' in name else 'linear layers'}", of_linear
            )
        elif isinstance(module, RelativeAttentionKernel):
            clock.watch(module, "forward", "Encoder: self-attention", lambda _, x, *rest: 3 * x.numel() * x.shape[2])
        elif isinstance(module, BagAttention):
            clock.watch(module, "ragged", "Decoder: cross attention", of_bags)
        elif isinstance(module, AttentionKernel) and "cross" in name:
            for method in ("with_weights", *(["forward"] if type(module) is CastAttention else [])):
                clock.watch(module, method, "Decoder: cross attention", of_attention)
        elif isinstance(module, AttentionKernel):
            clock.watch(module, "forward", f"{stack}: self-attention", of_attention)
    return clock


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("librispeech", type=Path, help="the folder that holds dev-clean")
    parser.add_argument("--model", default="base")
    parser.add_argument("--minutes", type=float, default=15)
    flags = parser.parse_args()
    tune_process()
    limit_kernel_caches()
    # On more threads, several windows would be in the encoder at once.
    recognizer = asr.load(flags.model, device="cpu", threads=1)
    kernels = choose_kernels("auto")
    rates = ", ".join(f"{name} {best_rate(name):.0f}" for name in ("fp32", kernels.linear))
    print(f"{describe_machine('torch')}\n{kernels}\nOne large product, in G multiply-adds a second: {rates}\n")
    with tempfile.TemporaryDirectory() as scratch:
        write_joined(read_corpus(flags.librispeech / "dev-clean", []), flags.minutes, Path(scratch))
        clock = watched(recognizer)
        duration = recognizer.transcribe(Path(scratch, "joined.flac"), language="en").duration
    print_header("Stage", "ms for a second of audio", "G multiply-adds a second")
    for stage, seconds in [*clock.seconds.most_common(), ("All", clock.seconds.total())]:
        rate = f"{clock.products[stage] / seconds / 1e9:.0f}" if clock.products[stage] else ""
        print_row(stage, f"{1000 * seconds / duration:.1f}", rate)


if __name__ == "__main__":
    main()
