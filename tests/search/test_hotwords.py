import pytest
import torch

from asr.search.hotwords import HotwordConfig, HotwordScorer
from asr.text.trie import Trie
from tests.support import random_memory

PIECES = [b"", b" an", b"n", b"a", b" lee", b" went", b","]
STOP, AN, N, A, LEE, WENT, COMMA = range(7)


@pytest.mark.parametrize(
    ("tokens", "firsts", "laters"),
    [
        ([AN, N], 1, 1),
        ([AN, N, COMMA, WENT], 1, 1),
        ([AN, N, LEE], 1, 2),
        ([AN, N, AN, N], 2, 2),
        ([AN, AN, N], 1, 1),
        ([WENT, AN], 0, 0),
        ([AN, WENT], 0, 0),
        ([AN, N, A], 0, 0),
    ],
)
def test_only_whole_listed_words_keep_their_bonus(tokens, firsts, laters):
    scorer = HotwordScorer(Trie([[AN, N], [AN, N, LEE]]), torch.tensor([piece.isalpha() for piece in PIECES]))
    scorer.start(random_memory([3]))
    scores = []
    for token in [*tokens, STOP]:
        scores.append(scorer.score(torch.zeros(1, len(PIECES)), None)[0, token].item())
        scorer.reorder(torch.tensor([0]), torch.tensor([token]))
    assert sum(scores) == pytest.approx(firsts * HotwordConfig.first_bonus + laters * HotwordConfig.later_bonus)
    assert scorer.unbiased_scores(tokens, scores) == pytest.approx([0] * len(scores), abs=1e-6)
