from itertools import product
from types import SimpleNamespace

import pytest
import torch
from torch.testing import assert_close

from asr.model.variants import monotonic
from asr.model.variants.cross_view import CrossView
from asr.model.variants.location import within_reach
from asr.model.variants.monotonic import LOG_ZERO, chunk_weights
from asr.model.variants.power_norm import PowerNorm, Scaling
from asr.search.hotwords import allowed_tokens
from asr.text.trie import ROOT, Trie
from tests.support import random_memory, toy_model


def expected_stops(energies):
    start = torch.full_like(energies[0], LOG_ZERO).index_fill(0, torch.tensor(0), 0.0)
    return monotonic.expected_stops(energies, start, 0).exp()


def test_expected_stops_equal_the_enumeration_of_paths():
    energies = torch.randn(3, 5, dtype=torch.float64)
    p, expected = energies.sigmoid(), torch.zeros(3, 5, dtype=torch.float64)
    for length in (1, 2, 3):
        for path in product(range(5), repeat=length):
            if list(path) == sorted(path):
                hops = zip(range(length), (0, *path), path, strict=False)
                expected[length - 1, path[-1]] += torch.stack(
                    [(1 - p[i, a:b]).prod() * p[i, b] for i, a, b in hops]
                ).prod()
    assert_close(expected_stops(energies), expected)


def test_expected_stops_keep_their_mass_at_speech_lengths():
    energies = 2 * torch.randn(20, 400) - 3
    p, previous = energies.double().sigmoid().tolist(), [1.0] + [0.0] * 399
    for row in p:
        waiting, stops = 0.0, []
        for frame in range(400):
            waiting = waiting * (1 - row[frame - 1]) + previous[frame]
            stops.append(row[frame] * waiting)
        previous = stops
    assert sum(previous) > 0.99
    assert_close(expected_stops(energies)[-1], torch.tensor(previous), atol=1e-4, rtol=0)


def test_chunk_weights_are_the_mean_of_each_stops_softmax():
    stops, energies, expected = torch.rand(6).softmax(0), torch.randn(6), torch.zeros(6)
    for stop in range(6):
        chunk = slice(max(0, stop - 2), stop + 1)
        expected[chunk] += stops[stop] * energies[chunk].softmax(0)
    assert_close(chunk_weights(stops, energies, 3), expected)


@pytest.mark.parametrize("offset", [-1e4, 1e4])
def test_monotonic_gradients_stay_finite_when_energies_saturate(offset):
    decoder = toy_model(decoder={"attention": {"kind": "monotonic", "offset": offset}}).decoder.train()
    decoded = decoder(torch.randint(12, (2, 1, 20)), decoder.start(random_memory([400, 90])), [(0, 0)])
    decoded.hidden.square().sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in decoder.parameters())
    assert_close(decoded.attention.sum(-1), torch.ones(2, 1, 20, 1), atol=1e-2, rtol=0)


def test_a_hard_scan_stops_at_a_word_that_is_sure_only_over_several_frames():
    energies, start = torch.tensor([[0.01, 0.4, 0.4, 0.4, 0.01, 0.99]] * 2).logit(), torch.eye(6)[0].log()
    assert monotonic.hard_stops(energies, start, 1).argmax(-1).tolist() == [2, 5]


def test_hard_stops_never_move_back_nor_into_padding():
    decoder = toy_model(decoder={"attention": {"kind": "monotonic", "chunk": 1, "offset": -0.5}}).decoder
    weights = decoder(torch.randint(12, (2, 1, 60)), decoder.start(random_memory([50, 9])), [(0, 0), (1, 1)]).attention
    stops = weights.argmax(-1)[:, 0]
    assert (weights.amax(-1) == 1).all() and (stops.diff(dim=1) >= 0).all() and (stops.diff(dim=1) > 0).any()
    assert stops[1].max() == 8


@torch.no_grad()
def test_a_shift_kernel_moves_location_aware_attention_one_frame_a_token():
    decoder = toy_model(decoder={"attention": {"kind": "location", "kernel": 3, "channels": 1}}).decoder
    attention, memory = decoder.blocks[0].cross_attention, random_memory([9])
    memory.output[:] = 1
    attention.end.zero_()
    attention.convolution.weight.zero_()[0, 0, 0] = 1
    attention.projection.weight.fill_(2)
    weights = decoder(torch.randint(12, (1, 1, 6)), decoder.start(memory), [(0, 0)]).attention
    assert weights.argmax(-1).flatten().tolist() == [1, 2, 3, 4, 5, 6]


@torch.no_grad()
def test_a_zero_kernel_is_plain_attention():
    aware, plain = toy_model(decoder={"attention": {"kind": "location", "reach": 0}}).decoder, toy_model().decoder
    for block in aware.blocks:
        block.cross_attention.convolution.weight.zero_()
        block.cross_attention.end.zero_()
    plain.load_state_dict(aware.state_dict(), strict=False)
    memory, tokens = random_memory([9, 5]), torch.randint(12, (2, 1, 4))
    assert_close(aware(tokens, aware.start(memory)).hidden, plain(tokens, plain.start(memory)).hidden)


def test_attention_may_move_on_within_its_reach_and_never_back():
    previous = torch.eye(8)[[2, 2]]
    assert within_reach(previous, 3).exp().round().tolist() == [[0, 0, 1, 1, 1, 1, 0, 0]]


@torch.no_grad()
def test_a_monotonic_head_that_must_advance_takes_a_new_frame_for_each_token_until_the_end():
    decoder = toy_model(decoder={"attention": {"kind": "monotonic", "chunk": 1, "offset": 20}}).decoder
    weights = decoder(torch.randint(12, (2, 1, 6)), decoder.start(random_memory([9, 4])), [(0, 0)]).attention
    assert weights.argmax(-1).flatten(1).tolist() == [[1, 2, 3, 4, 5, 6], [1, 2, 3, 3, 3, 3]]


def test_power_norm_follows_the_papers_recurrences_and_ignores_padding():
    norm = SimpleNamespace(power=torch.ones(1), drift=torch.zeros(1), momentum=0.5)
    power, drift = 1.0, 0.0
    for values, upstream in [([1.0, 3.0], [1.0, 2.0]), ([2.0, -4.0], [0.5, 1.0]), ([0.5, 1.0], [-1.0, 3.0])]:
        x = torch.tensor([*values, 99.0]).view(1, 3, 1).requires_grad_()
        y = Scaling.apply(x, torch.tensor([[True, True, False]]), norm)
        y.backward(torch.tensor([*upstream, 7.0]).view(1, 3, 1))
        scaled = [value / power**0.5 for value in values]
        assert y.flatten()[:2].tolist() == pytest.approx(scaled, rel=1e-4)
        gradients = [(g - drift * s) / power**0.5 for g, s in zip(upstream, scaled, strict=True)]
        assert x.grad.flatten().tolist() == pytest.approx([*gradients, 0.0], rel=1e-3)
        gamma, lam = sum(s * s for s in scaled) / 2, sum(g * s for g, s in zip(upstream, scaled, strict=True)) / 2
        drift = drift * (1 - 0.5 * gamma) + 0.5 * lam
        power = 0.5 * power + 0.5 * sum(value**2 for value in values) / 2
        assert [norm.power.item(), norm.drift.item()] == pytest.approx([power, drift], rel=1e-3)


def test_power_norm_keeps_its_statistics_in_evaluation_and_after_a_bad_batch():
    norm, real = PowerNorm(4), torch.ones(1, 3, dtype=torch.bool)
    norm.eval()(torch.randn(1, 3, 4), real)
    norm.train()(torch.full((1, 3, 4), torch.nan), real)
    assert norm.power.tolist() == [1, 1, 1, 1]


@pytest.mark.parametrize(("order", "readers"), [("parallel", [0]), ("reversed", [2]), ("learned", [0, 1, 2])])
def test_an_encoder_layer_changes_only_the_views_that_read_it(order, readers):
    views, layers = CrossView(order, 8, 3, 3), list(torch.randn(3, 1, 5, 8))
    pairs = zip(views(layers), views([torch.randn(1, 5, 8), *layers[1:]]), strict=True)
    assert [index for index, (a, b) in enumerate(pairs) if not torch.equal(a, b)] == readers


def test_the_pointer_gives_a_distribution_and_an_empty_list_changes_nothing():
    decoder, hidden = toy_model(decoder={"copy": True}).decoder, torch.randn(1, 2, 16)
    scores, trie = decoder.logits(hidden).log_softmax(-1), Trie([[4, 5], [4, 6], [7]])
    allowed = allowed_tokens(trie, [ROOT, trie.step(ROOT, 4)], 12)[None]
    assert [row.nonzero().flatten().tolist() for row in allowed[0]] == [[4, 7], [5, 6]]
    mixed = decoder.point(scores, hidden, allowed)
    assert_close(mixed.exp().sum(-1), torch.ones(1, 2))
    assert (mixed[~allowed] < scores[~allowed]).all()
    assert torch.equal(decoder.point(scores, hidden, allowed_tokens(Trie([]), [ROOT, ROOT], 12)), scores)
