"""The transducer's search and forced alignment, against every path of a small lattice."""

from collections import defaultdict
from itertools import groupby, product

import numpy as np
import pytest
import torch

from asr.align.transducer import best_path
from asr.model.memory import Memory
from asr.model.transducer import CtcHead, Transducer, TransducerConfig
from asr.search.hotwords import HotwordScorer
from asr.search.transducer import TransducerSearch
from asr.text.trie import Trie
from tests.support import one_clip, random_memory


def transducer(durations=(0, 1, 2), max_symbols=2):
    head = Transducer(6, TransducerConfig(3, 2, 6, 2, "relu", durations, max_symbols)).requires_grad_(False)
    head.output.weight *= 6
    head.from_text.weight *= 6
    return head


def all_texts(head, frames):
    """The probability of each text, summed over its paths."""
    totals = defaultdict(float)

    def walk(frame, symbols, state, text, probability):
        if frame >= len(frames):
            totals[text] += probability
            return
        scores, duration = head.step(frames[frame][None], state)
        for token, score in enumerate(scores[0].tolist()):
            move = max(int(duration), token == head.blank or symbols + 1 >= head.max_symbols)
            longer, after = text + (token,) * (token != head.blank), head.advance(state, torch.tensor([token]))
            walk(frame + move, 0 if move else symbols + 1, after, longer, probability * np.exp(score))

    walk(0, 0, head.start(torch.tensor([head.blank])), (), 1.0)
    return totals


@pytest.mark.parametrize("seed", range(6))
def test_a_wide_beam_finds_the_likeliest_text(seed):
    torch.manual_seed(seed)
    head, memory = transducer(), random_memory([3, 2], 6)
    for clip, found in enumerate(TransducerSearch(head, memory, 64).run()):
        totals = all_texts(head, one_clip(memory, clip).output[0])
        assert tuple(found.tokens) == max(totals, key=totals.get)


@pytest.mark.parametrize("seed", range(6))
def test_a_wide_beam_finds_ctcs_likeliest_text(seed):
    torch.manual_seed(seed)
    scores, totals = torch.randn(5, 3).log_softmax(1), defaultdict(float)
    for path in product(range(3), repeat=5):
        totals[tuple(token for token, _ in groupby(path) if token != 2)] += float(scores[range(5), path].sum().exp())
    (found,) = TransducerSearch(CtcHead(1, 3, 2), Memory(scores[None], torch.zeros(1, 5), torch.tensor([5])), 64).run()
    assert tuple(found.tokens) == max(totals, key=totals.get)


@pytest.mark.parametrize("beam_size", [1, 3])
def test_a_batch_gives_what_each_clip_gives_alone(beam_size):
    head, memory = transducer(), random_memory([30, 7, 19], 6)
    for clip, found in enumerate(TransducerSearch(head, memory, beam_size).run()):
        (alone,) = TransducerSearch(head, one_clip(memory, clip), beam_size).run()
        assert found.tokens == alone.tokens and found.frames == alone.frames


def test_a_head_that_never_moves_on_is_made_to():
    head = transducer(durations=(0,), max_symbols=4)
    head.output.bias[0] = 1000
    (found,) = TransducerSearch(head, random_memory([3], 6), 1).run()
    assert found.frames == [0] * 4 + [1] * 4 + [2] * 4


@pytest.mark.parametrize(("last", "expected"), [([0, 0, 1, 0], [1, 2]), ([1, 0, 0, 0], [0, 0])])
def test_a_hotword_wins_across_blanks_only_if_it_is_finished_and_keeps_its_own_score(last, expected):
    rows = torch.tensor([[0.7, 0.3, 0, 0], [0, 0, 0, 1], [0, 0, 0, 1], last]).clamp(min=1e-6).log()
    memory = Memory(rows[None], torch.zeros(1, 4), torch.tensor([4]))
    scorer = HotwordScorer(Trie([[1, 2]]), torch.zeros(4, dtype=torch.bool))
    (found,) = TransducerSearch(CtcHead(1, 4, 3), memory, 4, [scorer]).run()
    assert found.tokens == expected and found.scores[0] == pytest.approx(float(rows[0, expected[0]]))


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("durations", [(0, 1, 2), (1, 3)])
def test_forced_alignment_finds_the_best_path(seed, durations):
    frames, count, generator = 5, 3, np.random.default_rng(seed)
    token, blank = generator.normal(size=(2, frames, count + 1))
    moves = generator.normal(size=(frames, count + 1, len(durations)))

    def paths(frame, place):
        if frame >= frames:
            yield from [(0.0, [])] * (place == count)
            return
        for duration, move in zip(durations, moves[frame, place], strict=True):
            for score, rest in paths(frame + duration, place) if duration else ():
                yield score + move + blank[frame, place], rest
            for score, rest in paths(frame + duration, place + 1) if place < count else ():
                yield score + move + token[frame, place], [(frame, duration), *rest]

    assert best_path(token, blank, moves, durations) == max(paths(0, 0))[1]
