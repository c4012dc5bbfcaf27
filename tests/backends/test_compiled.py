"""The C kernels against torch: in each instruction set that this processor has, and in ARM's under emulation."""

import platform
import subprocess

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from asr.backends.cpu import compiled_attention, compiler, tiled
from asr.backends.cpu.compiled_attention import (
    AncestorAttention,
    Int16Attention,
    Int16RelativeAttention,
    StreamedAttention,
)
from asr.backends.cpu.subsampling import PiecewiseConvolutions
from asr.backends.cpu.tiled import ACTIVATIONS, TiledFeedForward, TiledLinear
from asr.model.conformer import RelativeAttentionKernel
from asr.model.memory import as_bias, length_mask
from asr.model.subsampling import SeparableConvolutions
from tests.backends.emulated import COMPILERS, QEMU, emulated_call
from tests.support import require_programs

CAPS = {"AVX2": "-mno-avx512f", "AVX-512 without VNNI": "-mno-avx512vnni"}
LESSER = list(CAPS) if torch.backends.cpu.get_cpu_capability() == "AVX512" else []


@pytest.fixture(scope="module", params=["native", *LESSER, *(f"NEON by {name}" for name in COMPILERS)])
def kernels(request, tmp_path_factory):
    folder, name = tmp_path_factory.mktemp("c"), request.param.removeprefix("NEON by ")
    with pytest.MonkeyPatch.context() as patch:
        if name in COMPILERS:
            require_programs(QEMU, COMPILERS["gcc"][0], COMPILERS[name][0])
            with emulated_call(name, folder) as call:
                patch.setattr(tiled, "call", call)
                patch.setattr(compiled_attention, "call", call)
                yield
            return
        request.getfixturevalue("compiled")
        if name in CAPS:
            compiler.build(["cc", "-march=native", CAPS[name], "-mno-avxvnni", "-shared"], folder / "capped.so")
            capped = compiler.load(folder / "capped.so")
            patch.setattr(compiler, "library", lambda: capped)
        yield


@pytest.mark.skipif(platform.machine() != "x86_64", reason="needs a compiler for x86")
@pytest.mark.parametrize("processor", ["haswell", "alderlake", "skylake-avx512", "icelake-server"])
def test_the_branches_for_other_processors_are_valid_c(processor):
    require_programs("clang")
    sources = sorted(compiler.SOURCES.glob("*.c"))
    subprocess.run(["clang", f"-march={processor}", "-fsyntax-only", "-Werror", *sources], check=True)


def error(found, expected):
    return float((found - expected).norm() / expected.norm())


def test_the_product_is_close_for_ragged_sizes_and_threads_change_nothing(kernels):
    for rows, inputs, outputs in ((1, 1, 40), (7, 130, 33), (13, 640, 65), (301, 256, 17)):
        weight, bias, x = torch.randn(outputs, inputs), torch.randn(outputs), torch.randn(rows, inputs)
        layer, expected = TiledLinear(weight, bias), x @ weight.T + bias
        torch.set_num_threads(1)
        alone = layer(x)
        assert error(alone, expected) < 0.025
        torch.set_num_threads(3)
        assert torch.equal(layer(x), alone)


def test_the_feed_forward_is_its_two_products_with_the_activation_between(kernels):
    for rows, width, hidden in ((1, 8, 40), (13, 130, 300), (301, 40, 128), (150, 16, 4200)):
        expand, x = TiledLinear(torch.randn(hidden, width), torch.randn(hidden)), torch.randn(rows, width)
        contract = TiledLinear(torch.randn(width, hidden), None)
        for activation, number in ACTIVATIONS.items():
            torch.set_num_threads(1)
            alone = (layer := TiledFeedForward(expand, number, contract))(x)
            assert error(alone, contract(activation(expand(x)))) < 0.005  # a few values round the other way
            torch.set_num_threads(3)
            assert torch.equal(layer(x), alone)


def test_sums_do_not_overflow_when_a_row_meets_itself(kernels):
    """That is where Cauchy-Schwarz is tight."""
    rows = torch.cat(
        [torch.randn(40, 256), torch.ones(256, 256).tril(), torch.eye(256)[:4], torch.randn(9, 256).sign()]
    )
    for sign in (1, -1):
        assert_close(TiledLinear(rows, None)(sign * rows).diagonal(), sign * rows.square().sum(1), atol=0, rtol=0.05)


def test_a_row_of_zeros_gives_the_bias_and_nan_stays_in_its_row(kernels):
    bias, x = torch.randn(20), torch.randn(3, 200)
    x[0], x[1, 150] = 0, torch.nan
    found = TiledLinear(torch.randn(20, 200), bias)(x)
    assert torch.equal(found[0], bias) and found[1].isnan().all() and found[2].isfinite().all()


def test_attention_is_close_to_torchs(kernels):
    for count, frames, channels in ((1, 1, 64), (37, 37, 128), (130, 130, 64), (1, 70, 64), (21, 117, 128)):
        queries, by_position = torch.randn(2, 1, count, 3, channels).transpose(2, 3)
        keys, values = torch.randn(2, 1, frames, 3, channels).transpose(2, 3)
        relative, bias = torch.randn(3, 2 * frames - 1, channels), torch.randn(1, 1, 1, frames)
        expected = nn.functional.scaled_dot_product_attention(queries, keys, values, bias)
        assert error(Int16Attention()(queries, keys, values, bias), expected) < 0.005
        given = queries, by_position, keys, values, relative, None
        torch.set_num_threads(1)
        alone = Int16RelativeAttention()(*given)
        assert error(alone, RelativeAttentionKernel()(*given)) < 0.005
        torch.set_num_threads(4)  # more than there are heads
        assert torch.equal(Int16RelativeAttention()(*given), alone)


def test_attention_survives_a_huge_score(kernels):
    ones = torch.ones(1, 1, 3, 64)
    assert_close(Int16Attention()(120 * ones, 120 * ones, ones, None), ones, atol=0.01, rtol=0)


def test_self_attention_reads_only_a_beams_ancestors(kernels):
    queries, caches = torch.randn(3, 2, 5, 128), torch.randn(2, 3, 2, 50, 128).half()
    is_seen = torch.rand(3, 1, 5, 37) < 0.3
    is_seen[..., 0], is_seen[..., 1] = True, False
    keys, values = caches[..., :37, :]  # with spare room, as in a cache
    expected = nn.functional.scaled_dot_product_attention(queries, keys.float(), values.float(), as_bias(is_seen))
    caches[..., 1, :] = torch.nan
    for given in ((keys, values), (keys.contiguous(), values.mT.contiguous().mT)):
        assert error(AncestorAttention()(queries, *given, as_bias(is_seen)), expected) < 0.001


def test_cross_attention_is_close_to_the_definition(kernels):
    queries, (keys, values), owners = torch.randn(4, 2, 64), torch.randn(2, 3, 2, 45, 64), torch.tensor([0, 0, 2, 2])
    bias, kernel = as_bias(length_mask(torch.tensor([45, 9, 18]), 45))[:, None, None], StreamedAttention()
    context, weights = kernel.ragged(queries, owners, *kernel.for_cache(keys, values, is_final=True), bias)
    expected = (queries[:, :, None] @ keys[owners].mT / 8 + bias[owners]).softmax(-1)
    assert error(weights, expected[:, :, 0]) < 0.005 and error(context, (expected @ values[owners])[:, :, 0]) < 0.005


@pytest.mark.parametrize("frames", [5, 128, 129, 300])
@torch.no_grad()
def test_subsampling_in_pieces_equals_the_whole(frames):
    whole, features = SeparableConvolutions(4), torch.randn(1, 16, frames)
    assert_close(PiecewiseConvolutions(whole)(features, None), whole(features, None))
