"""Picks the kernels that run fastest on this processor.

Processors differ too much for a rule: bf16 is five times as fast as fp32 on one, and six times as slow on another.
So each candidate is timed and checked once, and the choice is kept.
"""

import json
import math
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from asr.backends.cpu.attention import BagAttention, UnfusedAttention
from asr.backends.cpu.compiled_attention import (
    AncestorAttention,
    Int16Attention,
    Int16RelativeAttention,
    StreamedAttention,
)
from asr.backends.cpu.compiler import library, machine_key
from asr.backends.cpu.int8 import FbgemmInt8Linear, PlainInt8Linear
from asr.backends.cpu.linear import Bf16Linear
from asr.backends.cpu.threads import one_thread
from asr.backends.cpu.tiled import TiledLinear
from asr.backends.kernels import DTYPES, CastAttention, CastLinear, Kernels, MakeAttention, MakeLinear
from asr.errors import AsrError, UsageError
from asr.files import cache_folder, read_json, write_text
from asr.model.conformer import RelativeAttentionKernel
from asr.model.memory import as_bias

LINEARS: dict[str, MakeLinear] = {
    **{name: partial(CastLinear, dtype=DTYPES[name]) for name in ("fp32", "fp16")},
    "bf16": Bf16Linear,
    "int8-tiled": TiledLinear,
    "int8-fbgemm": FbgemmInt8Linear,
    "int8-plain": PlainInt8Linear,
}
ATTENTIONS: dict[str, MakeAttention] = {
    **{f"{name}-fused": partial(CastAttention, dtype) for name, dtype in DTYPES.items()},
    **{f"{name}-plain": partial(UnfusedAttention, dtype) for name, dtype in DTYPES.items()},
    "fp16-bags": BagAttention,
    "fp16-streamed": StreamedAttention,
    "fp16-ancestors": AncestorAttention,
    "int16": Int16Attention,
}
_CANDIDATES = {
    "auto": ["fp32", "int8-tiled", "int8-fbgemm", "int8-plain", "bf16"],
    "int8": ["int8-tiled", "int8-fbgemm", "int8-plain"],
    "bf16": ["bf16"],
}

_MAX_ERROR = 0.05  # relative to fp32; rounding stays below it, and a kernel that saturates does not
_ROUNDS = 8  # the best time of so many counts, since a busy moment only ever adds time
_HOPELESS = 3.0  # times as slow as the best; such a candidate gets no more rounds, to keep the start short
_HEAD_START = 1.25  # times as slow as other int8 layers that the tiled may be: they are finer and smaller


@dataclass(frozen=True)
class KernelChoice:
    """By name, as it is kept on disk."""

    linear: str  # a key of LINEARS
    encoder_product: str  # keys of ATTENTIONS
    decoder_product: str
    cross_product: str
    is_relative_int16: bool = False  # a Conformer's attention; otherwise it is built on the `encoder_product`

    def kernels(self) -> Kernels:
        encoder, decoder, cross = (
            ATTENTIONS[name] for name in (self.encoder_product, self.decoder_product, self.cross_product)
        )
        relative = Int16RelativeAttention if self.is_relative_int16 else None
        return Kernels(LINEARS[self.linear], encoder, decoder, cross, self.linear == "fp32", relative)


def choose_kernels(precision: str) -> KernelChoice:
    if precision not in _CANDIDATES:
        fused = f"{precision}-fused"
        return KernelChoice(precision, fused, fused, fused)
    record = record_path(precision)
    with suppress(AsrError, TypeError, KeyError):
        kept = KernelChoice(**read_json(record))
        kept.kernels()  # fails on a name that this version lacks
        return kept
    with one_thread():  # with more, a busy machine would time their waits for each other, and the choice is kept
        choice = _time_candidates(_CANDIDATES[precision])
    with suppress(AsrError):  # with a read-only home, time them at every start
        write_text(record, json.dumps(asdict(choice)))
    return choice


def record_path(precision: str) -> Path:
    compiled = "-compiled" if library() else ""  # so that they are timed again once there is a compiler
    return cache_folder() / f"kernels-{machine_key()}{compiled}-{precision}.json"


@torch.inference_mode()
def _time_candidates(linears: list[str]) -> KernelChoice:
    generator = torch.Generator().manual_seed(0)

    def draw(*shape: int) -> Tensor:
        return torch.randn(shape, generator=generator)

    weight, many_rows, few_rows = draw(1024, 512), draw(384, 512), draw(32, 512)

    def linear_trial(name: str) -> Callable[[], Tensor]:
        layer = LINEARS[name](weight, None)
        return lambda: [layer(rows) for rows in (few_rows, few_rows, few_rows, many_rows)][-1]

    def fastest_attention(clips: int, count: int, frames: int, *more: str, seen: float = 1.0) -> str:
        queries, (keys, values) = draw(clips, 8, count, 64), draw(2, clips, 8, frames, 64)
        bias = as_bias(torch.rand(clips, 1, 1, frames, generator=generator) < seen)

        def trial(name: str) -> Callable[[], Tensor]:
            kernel = ATTENTIONS[name]()
            cached = kernel.for_cache(keys, values, is_final=True)
            # About half the beams are pruned, and only the bags can skip them.
            live = queries[:, :, : count // 2] if isinstance(kernel, BagAttention) else queries
            return lambda: kernel(live, *cached, bias)[:, :, : count // 2]

        # Emulated bf16 can win a timing on a busy machine, and the choice would outlast the load.
        names = ["fp32-fused", "fp32-plain", *more, *(["bf16-fused", "bf16-plain"] if _computes_in_bf16() else [])]
        return _fastest(names, trial, trial(names[0])())

    encoder, relative_inputs = fastest_attention(1, 800, 800, "int16"), (*draw(4, 1, 4, 200, 128), draw(4, 399, 128))

    def relative_trial(name: str) -> Callable[[], Tensor]:
        kernel = Int16RelativeAttention() if name == "int16" else RelativeAttentionKernel()
        kernel.kernel = ATTENTIONS[encoder]()
        return partial(kernel, *relative_inputs, None)

    return KernelChoice(
        _fastest(linears, linear_trial, many_rows @ weight.T),
        encoder,
        fastest_attention(16, 4, 100, "fp16-ancestors", seen=0.5),
        fastest_attention(16, 4, 800, "fp16-bags", "fp16-streamed"),
        _fastest(["torch", "int16"], relative_trial, relative_trial("torch")()) == "int16",
    )


def _computes_in_bf16() -> bool:
    return torch.backends.mkldnn.is_available() and torch.ops.mkldnn._is_mkldnn_bf16_supported()


def _fastest(names: Iterable[str], trial: Callable[[str], Callable[[], Tensor]], expected: Tensor) -> str:
    runs = {}
    for name in names:
        with suppress(RuntimeError, AttributeError):  # this build or processor lacks the kernel
            run = trial(name)
            if (run() - expected).norm() < _MAX_ERROR * expected.norm():
                runs[name] = run
    if not runs:
        raise UsageError("this precision does not work on this processor; use auto")
    best = dict.fromkeys(runs, math.inf)
    for round_number in range(_ROUNDS):  # in turns, so that a busy moment slows all alike
        for name, run in runs.items():
            if round_number < 2 or best[name] < _HOPELESS * min(best.values()):
                began = time.perf_counter()
                run()
                best[name] = min(best[name], time.perf_counter() - began)
    fastest = min(best, key=best.__getitem__)
    is_tiled_near = fastest.startswith("int8") and best.get("int8-tiled", math.inf) < _HEAD_START * best[fastest]
    return "int8-tiled" if is_tiled_near else fastest
