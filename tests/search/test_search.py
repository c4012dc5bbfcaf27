from collections import Counter
from itertools import groupby, product

import pytest
import torch
from torch.testing import assert_close

from asr.backends.cpu.packed import PackedDecoder
from asr.model.decoder import Decoded
from asr.search.beam import PruningConfig, beam_search, n_best, prune, top
from asr.search.ctc_prefix import CtcPrefixScorer
from asr.search.incremental import IncrementalDecoder
from asr.search.sampling import sample
from asr.search.scorers import Scorer, SuppressTokens
from asr.search.state import SearchState
from asr.yield_points import at_yield_points
from tests.support import one_clip, random_memory, search_state, step_of, toy_model

START, STOP = 0, 1
pytestmark = pytest.mark.usefixtures("no_gradients")


@pytest.fixture
def no_gradients():
    with torch.no_grad():
        yield


def state_of(decoder, memory, limits, scorers=(), heads=(), kind=IncrementalDecoder):
    return search_state(decoder, memory, START, STOP, limits, [SuppressTokens([START]), *scorers], heads, kind)


def teacher_forced(decoder, memory, tokens, heads=()):
    decoded = decoder(torch.tensor([[[START, *tokens]]]), decoder.start(memory), heads)
    scores = decoder.logits(decoded.hidden[0, 0]).log_softmax(-1)[range(len(tokens) + 1), [*tokens, STOP]]
    return Decoded(scores, decoded.attention[0, 0])


def varied_decoder(vocabulary):
    """At its initial weights a tied decoder only echoes its input, which any search gets right."""
    decoder = toy_model(vocabulary=vocabulary).decoder
    for block in decoder.blocks:
        block.feed_forward.contract.weight *= 8
        block.cross_attention.output.weight *= 12
    return decoder


def test_a_wide_beam_equals_exhaustive_search_where_greedy_is_wrong():
    decoder, memory = varied_decoder(5), random_memory([5, 3, 6, 4, 5, 2, 6, 3])
    sequences = [list(tokens) for length in range(4) for tokens in product([2, 3, 4], repeat=length)]
    ranked = [
        sorted(sequences, key=lambda tokens: -teacher_forced(decoder, one_clip(memory, clip), tokens).hidden.mean())
        for clip in range(8)
    ]
    assert [found.tokens for found in beam_search(state_of(decoder, memory, [3] * 8), 64)] == [r[0] for r in ranked]
    assert [found.tokens for found in sample(state_of(decoder, memory, [3] * 8))] != [r[0] for r in ranked]
    lists = n_best(state_of(decoder, memory, [3] * 8), 64, 4)
    assert [[found.tokens for found in each] for each in lists] == [r[:4] for r in ranked]


@pytest.mark.parametrize(
    "search",
    [
        lambda each: beam_search(each, 3),
        lambda each: beam_search(each, 3, PruningConfig(1, 2)),
        sample,
        lambda each: sample(each, 1.0),
    ],
)
@pytest.mark.parametrize("kind", [IncrementalDecoder, PackedDecoder])
def test_a_batch_finds_what_each_clip_does_alone_with_its_own_scores_and_attention(search, kind):
    decoder, memory, limits, heads = varied_decoder(12), random_memory([5, 9, 3, 7, 8]), [2, 9, 0, 12, 5], [(1, 0)]
    for clip, found in enumerate(search(state_of(decoder, memory, limits, heads=heads, kind=kind))):
        alone = one_clip(memory, clip)
        assert found.tokens == search(state_of(decoder, alone, [limits[clip]]))[0].tokens
        assert len(found.tokens) <= limits[clip] and found.is_truncated == (len(found.tokens) == limits[clip])
        scores, attention = teacher_forced(decoder, alone, found.tokens, heads)
        assert_close(torch.tensor(found.scores), scores, atol=1e-4, rtol=0)
        assert_close(found.attention[:, : alone.frames], attention[:, 0], atol=1e-4, rtol=0)


class Fixed(Scorer):
    def __init__(self, probabilities):
        self.scores, self.batch_sizes = torch.tensor(probabilities).log(), []

    def score(self, scores, step):
        self.batch_sizes.append(len(step.clips.unique()))
        return self.scores.expand_as(scores).clone()


def test_finished_clips_leave_the_batch():
    scorer = Fixed([0, 0.001, 0.6, 0.399])
    beam_search(state_of(toy_model(vocabulary=4).decoder, random_memory([4] * 3), [1, 4, 2], [scorer]), 2)
    assert scorer.batch_sizes == [3, 3, 2, 1, 1]


@pytest.mark.parametrize(
    ("settings", "weights"),
    [
        ({"temperature": 1.0}, [0.4, 0.3, 0.2, 0.1]),
        ({"temperature": 0.5}, [16, 9, 4, 1]),
        ({"temperature": 1.0, "top_k": 3}, [4, 3, 2, 0]),
        ({"temperature": 1.0, "top_p": 0.65}, [4, 3, 0, 0]),
    ],
)
def test_draws_follow_the_truncated_distribution(settings, weights):
    scorer, count = Fixed([0, 0, 0.4, 0.3, 0.2, 0.1]), 2000
    each = state_of(toy_model(vocabulary=6).decoder, random_memory([2] * count), [1] * count, [scorer])
    drawn = Counter(found.tokens[0] for found in sample(each, seeds=range(count), **settings))
    for token, weight in enumerate(weights, start=2):
        assert drawn[token] / count == pytest.approx(weight / sum(weights), abs=0.035 if weight else 0)


def test_suppression_of_the_first_token_ends_after_it():
    scorers = [Fixed([0, 0.1, 0.5, 0.25, 0.15]), SuppressTokens([3], first=[2])]
    assert sample(state_of(toy_model(vocabulary=5).decoder, random_memory([3]), [3], scorers))[0].tokens == [4, 2, 2]


@pytest.mark.parametrize("size", [7, 5000, 51865])
def test_the_chunked_top_equals_topk(size):
    scores = torch.randn(2, 3, size)
    scores[0, 0, -1], scores[1, 1, :3] = 9, torch.tensor([7.0, 8.0, 9.0])
    assert_close(top(scores, 5), tuple(scores.topk(5)))


def test_ctc_prefix_scores_equal_a_sum_over_all_paths():
    memory = random_memory([5, 3], width=4)  # the frames serve as logits: blank, stop, and two tokens

    def mass(clip, accepts):
        p = one_clip(memory, clip).output[0].double().softmax(-1)
        paths = product(range(4), repeat=len(p))
        return sum(p[range(len(p)), path].prod() for path in paths if accepts([t for t, _ in groupby(path) if t]))

    scorer = CtcPrefixScorer(torch.nn.Identity(), 1.0, blank=0, stop=STOP)
    scorer.start(memory)
    clips, prefixes, totals = [0, 1], [[], []], torch.zeros(2)
    moves = [([0, 0, 1, 1], [2, 3, 3, 2]), ([0, 3, 2], [2, 3, 3]), ([2, 1], [2, 2]), ([0, 0], [2, 2])]
    for parents, tokens in moves:
        scores = totals[:, None] + scorer.score(torch.zeros(len(totals), 4), step_of(clips))
        for row, clip, prefix in zip(scores, clips, prefixes, strict=True):
            expected = [mass(clip, lambda labels, p=prefix: labels == p)]
            expected += [mass(clip, lambda labels, p=[*prefix, t]: labels[: len(p)] == p) for t in (2, 3)]
            assert row[1:].exp().tolist() == pytest.approx(list(map(float, expected)), abs=1e-6)
        scorer.reorder(torch.tensor(parents), torch.tensor(tokens))
        totals, clips = scores[parents, tokens], [clips[parent] for parent in parents]
        prefixes = [[*prefixes[parent], token] for parent, token in zip(parents, tokens, strict=True)]


def test_a_search_can_be_cancelled_between_steps():
    decoder, memory, allowed = toy_model(vocabulary=4).decoder, random_memory([4]), [1, 2, 3]
    scorer, steps = Fixed([0, 0.001, 0.6, 0.399]), IncrementalDecoder(decoder, decoder.start(memory))
    with pytest.raises(IndexError), at_yield_points(allowed.pop):
        sample(SearchState(steps, memory, torch.tensor([[START]]), STOP, [9], [scorer]))
    assert len(scorer.batch_sizes) == 3


def test_pruning_lies_between_greedy_and_the_whole_beam():
    decoder, memory = varied_decoder(5), random_memory([5, 3, 6, 4, 5, 2, 6, 3])

    def found(search, *settings):
        return [each.tokens for each in search(state_of(decoder, memory, [14] * 8), *settings)]

    assert found(beam_search, 4, PruningConfig(1e9, 20)) == found(beam_search, 4) != found(beam_search, 1)
    assert found(beam_search, 4, PruningConfig(0, 20)) == found(beam_search, 1)


def test_pruning_drops_a_rival_that_parted_long_ago():
    totals, own, lineage = torch.tensor([[-1.0, -2.0, -9.0]]), torch.tensor([[0, 1, 1]]), torch.zeros(1, 3, 2).long()
    kept = []
    for parents in (0 * own, own, own):
        places, is_live, lineage = prune(totals, parents, lineage, margin=5)
        kept.append(places[is_live].tolist())
    assert kept == [[0, 1], [0, 1], [0]]
