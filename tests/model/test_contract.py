"""Every autoregressive variant, in each attention mode: full pass = token by token = uneven chunks, batch = single."""

import pytest
import torch
from torch.testing import assert_close

from asr.backends.cpu.autotune import KernelChoice
from asr.backends.cpu.backend import CpuBackend
from asr.backends.cpu.packed import PackedDecoder
from asr.backends.kernels import install
from asr.search.incremental import IncrementalDecoder, has_plain_caches
from tests.support import one_clip, toy_model

MONOTONIC = {"kind": "monotonic", "noise": 0.0, "offset": -0.3}
VARIANTS = {
    "plain": {},
    "conformer": {"encoder": {"convolution": 5}},
    "relative conformer": {
        "encoder": {"block": "conformer", "convolution": 5},
        "frontend": {"kind": "depthwise", "channels": 4, "positions": "none"},
    },
    "whisper": {
        "window_frames": 100,
        "decoder": {"positions": "learned", "scale_embeddings": False},
    },
    "no positions": {"frontend": {"channels": 4, "positions": "none"}, "decoder": {"positions": "none"}},
    "post-norm": {"residual": "post-norm"},
    "power norm": {"encoder": {"norm": "power"}},
    "cross-view": {"decoder": {"views": "reversed"}},
    "learned views": {"decoder": {"views": "learned"}},
    "location": {"decoder": {"attention": {"kind": "location", "kernel": 5, "reach": 3}}},
    "monotonic, hard": {"decoder": {"attention": MONOTONIC}},
    "monotonic, expected": {"decoder": {"attention": MONOTONIC}, "dropout": 0.0},
    "monotonic, free to stay": {"decoder": {"attention": MONOTONIC | {"must_advance": False}}},
    "monotonic in one layer": {"decoder": {"attention": MONOTONIC | {"layers": [1]}}},
    "copy": {"decoder": {"copy": True}},
}
HEADS = [(0, 1), (1, 0)]
LENGTHS = torch.tensor([9000, 16000, 4321])


@pytest.fixture(params=["fused", "plain"])
def mode(request):
    return request.param


@pytest.fixture(params=VARIANTS)
def model(request, mode):
    model = toy_model(**VARIANTS[request.param]).requires_grad_(False)
    install(model, KernelChoice("fp32", *[f"fp32-{mode}"] * 3).kernels())
    return model.train(request.param == "monotonic, expected")


@pytest.fixture
def samples():
    return torch.randn(3, 16000) * 0.1 * (torch.arange(16000) < LENGTHS[:, None])


def run(model, memory, tokens, sizes):
    state = model.decoder.start(memory)
    parts = [model.decoder(chunk, state, HEADS) for chunk in tokens.split(sizes, dim=-1)]
    return torch.cat([model.decoder.logits(p.hidden) for p in parts], 2), torch.cat([p.attention for p in parts], 2)


@pytest.mark.parametrize("sizes", [1, [2, 1, 4]])
def test_any_chunking_equals_the_full_pass(model, samples, sizes):
    memory, tokens = model.encode(samples, LENGTHS), torch.randint(12, (3, 2, 7))
    assert_close(run(model, memory, tokens, sizes), run(model, memory, tokens, 7), atol=1e-4, rtol=0)


def test_a_batch_equals_each_clip_and_beam_alone(model, samples):
    tokens = torch.randint(12, (3, 2, 5))
    together, _ = run(model, model.encode(samples, LENGTHS), tokens, 5)
    for clip, length in enumerate(LENGTHS):
        memory = model.encode(samples[clip : clip + 1, :length], length[None])
        for beam in range(2):
            alone, _ = run(model, memory, tokens[clip, beam][None, None], 5)
            assert_close(together[clip, beam], alone[0, 0], atol=1e-4, rtol=0)


def test_reordered_beams_and_dropped_clips_go_on_from_their_own_past(model, samples):
    memory, past, new = model.encode(samples, LENGTHS), torch.randint(12, (3, 2, 3)), torch.randint(12, (2, 3, 2))
    clips, parents = torch.tensor([2, 1]), torch.tensor([[1, 1, 0], [0, 1, 0]])
    state = model.decoder.start(memory)
    model.decoder(past, state)
    state.keep_clips(clips.tolist())
    state.reorder(parents)
    logits = model.decoder.logits(model.decoder(new, state).hidden)
    for row, clip in enumerate(clips.tolist()):
        alone = model.encode(samples[clip : clip + 1, : LENGTHS[clip]], LENGTHS[clip][None])
        expected, _ = run(model, alone, torch.cat([past[clip, parents[row]], new[row]], -1)[None], 5)
        assert_close(logits[row], expected[0, :, 3:], atol=1e-4, rtol=0)


def test_dead_beams_and_swept_slots_change_nothing_for_the_live(model, samples):
    memory, rows = model.encode(samples, LENGTHS), torch.arange(3)[:, None]
    backend, history, is_live = CpuBackend(), torch.randint(12, (3, 3, 1)), torch.ones(3, 3, dtype=bool)
    kind = PackedDecoder if has_plain_caches(model.decoder) else IncrementalDecoder
    steps = kind(model.decoder, backend.start_decoder(model.decoder, memory), HEADS)
    steps.step(history, torch.arange(9))
    for _ in range(14):
        parents, is_live = torch.multinomial(is_live.float(), 3, replacement=True), torch.rand(3, 3) < 0.5
        is_live[:, 0] = True
        steps.reorder(parents)
        history = torch.cat([history[rows, parents], torch.randint(12, (3, 3, 1))], -1)
        hidden, attention = steps.step(history[..., -1:], is_live.flatten().nonzero()[:, 0])
    assert (steps._state.ancestry.shape[-1] < 3 * 15) == has_plain_caches(model.decoder)
    logits, weights = (each[:, :, -1][is_live] for each in run(model, memory, history, 15))
    assert_close((model.decoder.logits(hidden), attention), (logits, weights.mean(1)), atol=1e-4, rtol=0)


def test_the_cache_grows_past_its_spare_slots():
    model = toy_model().requires_grad_(False)
    memory = one_clip(model.encode(torch.randn(1, 4000), torch.tensor([4000])), 0)
    tokens = torch.randint(12, (1, 4, 100))
    assert_close(run(model, memory, tokens, 10), run(model, memory, tokens, 100), atol=1e-4, rtol=0)
