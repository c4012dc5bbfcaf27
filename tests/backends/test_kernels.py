import time

import pytest
import torch
from torch.testing import assert_close

import asr
from asr.backends.cpu import autotune
from asr.backends.cpu.autotune import ATTENTIONS, LINEARS, KernelChoice
from asr.backends.cpu.packed import PackedDecoder
from asr.backends.kernels import install
from asr.search.incremental import IncrementalDecoder
from tests.support import SAMPLE, SAMPLE_TEXT, random_memory, toy_model, word_errors


@pytest.mark.parametrize("name", LINEARS)
def test_a_linear_kernel_is_close_to_fp32_and_treats_each_row_alone(name):
    weight, bias, x = torch.randn(96, 64), torch.randn(96), torch.randn(2, 20, 64)
    x[1] *= 100
    x[0, 0] = 0
    layer, expected = LINEARS[name](weight, bias), x @ weight.T + bias
    assert ((layer(x) - expected).norm(dim=-1) < 0.03 * expected.norm(dim=-1)).all()
    assert_close(layer(x)[0], layer(x[:1])[0], atol=1e-4 if name.startswith("int8") else 0.1, rtol=0)


def test_int8_does_not_saturate_on_the_largest_values():
    assert_close(LINEARS["int8-fbgemm"](torch.ones(32, 256), None)(torch.ones(3, 256)), torch.full((3, 32), 256.0))


@pytest.mark.parametrize("name", ATTENTIONS)
@pytest.mark.parametrize("count", [3, 800])
def test_an_attention_kernel_is_close_to_the_definition(name, count):
    queries, (keys, values), bias = torch.randn(2, 2, count, 8), torch.randn(2, 2, 2, 700, 8), torch.randn(2, 1, 1, 700)
    kernel, weights = ATTENTIONS[name](), (queries @ keys.mT / 8**0.5 + bias).softmax(-1)
    given = queries, *kernel.for_cache(keys, values, is_final=True), bias
    for found, expected in ((kernel(*given), weights @ values), (kernel.with_weights(*given)[1], weights)):
        assert (found - expected).norm() < 0.03 * expected.norm()


@torch.no_grad()
def test_bags_attend_for_the_live_beams_alone():
    decoder, memory, tokens = toy_model().decoder, random_memory([7, 4]), torch.randint(12, (2, 3, 1))
    live = torch.tensor([0, 3, 5])
    expected = IncrementalDecoder(decoder, decoder.start(memory), [(1, 0)]).step(tokens, live)
    install(decoder, KernelChoice("fp32", "fp32-plain", "fp32-plain", "fp16-bags").kernels())
    assert_close(
        PackedDecoder(decoder, decoder.start(memory), [(1, 0)]).step(tokens, live), expected, atol=5e-3, rtol=0
    )


@pytest.mark.parametrize("decoder", [{}, {"attention": "location", "copy": True}, {"generation": "predicted-length"}])
@pytest.mark.parametrize(
    "kernels",
    [KernelChoice("bf16", *["bf16-plain"] * 3), KernelChoice("int8-plain", "bf16-fused", "bf16-fused", "fp16-bags")],
)
@torch.no_grad()
def test_the_kernels_of_other_processors_give_nearly_the_same_model(kernels, decoder):
    model, audio, tokens = toy_model({"convolution": 3}, decoder), torch.randn(1, 8000), torch.randint(12, (1, 2, 4))

    def scores():
        state = model.decoder.start(model.encode(audio, torch.tensor([8000])), torch.tensor([4]))
        hidden = [model.decoder(chunk, state, [(1, 0)]).hidden for chunk in tokens.split(2, dim=-1)]
        return model.decoder.logits(torch.cat(hidden, dim=2)).log_softmax(-1)

    expected = scores()
    install(model, kernels.kernels())
    assert_close(scores(), expected, atol=0.1, rtol=0)


def test_the_choice_passes_over_kernels_that_are_wrong_missing_or_slow():
    def trial(name):
        if name == "missing":
            raise RuntimeError("no such operator")
        return lambda: (
            torch.zeros(3) if name == "wrong" else (time.sleep(0.05 if name == "slow" else 0.001), torch.ones(3))[1]
        )

    assert autotune._fastest(["wrong", "missing", "slow", "good"], trial, torch.ones(3)) == "good"


def test_the_choice_is_timed_once_and_again_if_its_record_is_damaged(tmp_path, monkeypatch):
    timings = []
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(
        autotune,
        "_time_candidates",
        lambda _: timings.append(1) or KernelChoice("bf16", "fp32-plain", "fp32-fused", "fp16-bags"),
    )
    assert len({autotune.choose_kernels("auto") for _ in range(2)}) == 1 and len(timings) == 1
    next(tmp_path.rglob("*.json")).write_text('{"linear": 1')
    assert autotune.choose_kernels("auto").linear == "bf16" and len(timings) == 2


@pytest.mark.parametrize("precision", ["int8", "bf16"])
def test_each_precision_transcribes(precision):
    transcript = asr.load("tiny", device="cpu", precision=precision).transcribe(SAMPLE, language="en", beam_size=2)
    assert word_errors(SAMPLE_TEXT, transcript.text) <= 1
