"""The static search gives what the ordinary one does: on a CPU, and as a replayed graph on the stand-in device."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from asr.audio.windows import Window
from asr.backends.cuda.caches import StaticDecoder
from asr.backends.cuda.graphs import Graphs
from asr.backends.cuda.static import StaticConfig, StaticSearch
from asr.model.memory import Memory
from asr.search.beam import PruningConfig, n_best
from asr.search.ctc_prefix import CtcPrefixScorer
from asr.search.guard import AlignmentGuard
from asr.search.hotwords import HotwordScorer, PointerScorer
from asr.search.incremental import IncrementalDecoder
from asr.search.language_model import LanguageModelScorer
from asr.search.sampling import sample
from asr.search.scorers import Scorer, SuppressTokens
from asr.search.state import SearchState
from asr.text.ngram import kneser_ney, shift, word_hash
from asr.text.trie import Trie
from tests.stand_in import CUDA, stand_in_cuda
from tests.support import random_memory, toy_model

STOP, HEADS, LIMITS = 1, [(1, 0), (0, 1)], [2, 19, 0, 12, 5, 9, 17]
TRIE = Trie([[4, 5], [4, 6, 7], [8]])
BIGRAMS = kneser_ney(["a", "ab", "b"], np.array([0, 1, 2, 1, 0, 1]), 2)
PIECES = torch.tensor([(token % 3 > 0, word_hash(b"ab"[token % 2 :][:1]), shift(b"a"), 1) for token in range(12)])
SMALL = StaticConfig(max_rows=3, poll_every=4, first_bucket=8)
SEARCHES = {
    "beam": lambda search: n_best(search, 3, 2),
    "pruned": lambda search: n_best(search, 4, 1, PruningConfig(1, 2)),
    "greedy": lambda search: [[found] for found in sample(search)],
    "sampled": lambda search: [[found] for found in sample(search, 1.0, 5, 0.9, range(7))],
}


@pytest.fixture
def problem():
    model = toy_model(decoder={"copy": True, "positions": {"kind": "learned", "length": 22}}).requires_grad_(False)
    for block in model.decoder.blocks:  # so that it does more than echo its input
        block.feed_forward.contract.weight *= 8
        block.cross_attention.output.weight *= 12
    return model, random_memory([25, 49, 3, 37, 28, 40, 45]), torch.randint(2, 12, (7, 3))


@torch.inference_mode()
def searched(search, model, memory, prompts, more=(), **static):
    windows = [Window(0.0, np.zeros(0), np.ones(60, np.float32))] * len(prompts)
    scorers = [
        PointerScorer(TRIE, model.decoder, 12),
        SuppressTokens([0], first=[STOP, 3]),
        CtcPrefixScorer(model.ctc, 0.2, 0, STOP),
        HotwordScorer(TRIE, torch.arange(12) % 2 == 1),
        LanguageModelScorer(BIGRAMS, 0.3, PIECES, STOP),
        AlignmentGuard(windows, 0.04, STOP, lambda tokens: 1 / (1 + tokens % 2)),
        *more,
    ]
    kind, steps = (StaticSearch, StaticDecoder) if static else (SearchState, IncrementalDecoder)
    decoder = steps(model.decoder, model.decoder.start(memory), HEADS)
    found = search(kind(decoder, memory, prompts, STOP, LIMITS, scorers, **static))
    return [
        [(each.tokens, each.is_truncated, torch.tensor(each.scores), each.attention) for each in row] for row in found
    ]


def moved(model, memory, prompts):
    return (
        model.to(CUDA),
        Memory(*(x.to(CUDA) for x in (memory.output, memory.key_bias, memory.frames))),
        prompts.to(CUDA),
    )


@pytest.mark.parametrize("name", SEARCHES)
@pytest.mark.parametrize("prompt", [1, 3])
def test_rows_that_are_refilled_find_the_same_hypotheses_scores_and_attention(problem, name, prompt):
    model, memory, prompts = problem
    expected = searched(SEARCHES[name], model, memory, prompts[:, :prompt])
    assert_close(
        searched(SEARCHES[name], model, memory, prompts[:, :prompt], config=SMALL), expected, atol=1e-4, rtol=0
    )
    assert len({tuple(row[0][0]) for row in expected}) == 7 and max(len(row[0][0]) for row in expected) > 8


@pytest.mark.parametrize("name", ["pruned", "sampled"])
def test_a_replayed_graph_finds_them_too(problem, name):
    expected = searched(SEARCHES[name], *problem)
    with stand_in_cuda() as counts:
        found = searched(SEARCHES[name], *moved(*problem), config=SMALL, replayer=Graphs(CUDA).replayer)
    assert_close(found, expected, atol=1e-4, rtol=0)
    assert counts.replays > 10


def test_a_capture_that_fails_is_reported_once_and_changes_nothing(problem, monkeypatch):
    class ReadsBack(Scorer):
        def score(self, scores, step):
            return scores if scores.isfinite().any() else None

    warnings, expected = [], searched(SEARCHES["beam"], *problem)
    monkeypatch.setattr("asr.backends.cuda.graphs.logger.warning", lambda text, *values: warnings.append(text % values))
    with stand_in_cuda() as counts:
        found = searched(
            SEARCHES["beam"], *moved(*problem), [ReadsBack()], config=SMALL, replayer=Graphs(CUDA).replayer
        )
    assert_close(found, expected, atol=1e-4, rtol=0)
    assert not counts.replays and len(warnings) == 1 and "without CUDA graphs" in warnings[0]


def test_a_finished_clip_is_replaced_and_not_waited_for(problem):
    def count_steps(**config):
        steps = []
        searched(
            SEARCHES["greedy"],
            *problem,
            config=StaticConfig(**config),
            replayer=lambda step: lambda: steps.append(step()),
        )
        return len(steps)

    lengths = [len(row[0][0]) + 1 for row in searched(SEARCHES["greedy"], *problem)]
    rows = [0, 0, 0]
    for length in lengths:
        rows[rows.index(min(rows))] += length
    assert count_steps(max_rows=3, poll_every=1) == max(rows) < sum(max(lengths[i : i + 3]) for i in (0, 3, 6))
