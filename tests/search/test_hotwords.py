from types import SimpleNamespace

import pytest
import torch

from asr.search import hotwords
from asr.text.trie import Trie
from tests.support import random_memory

PIECES = [b"", b" an", b"n", b"a", b" lee", b" went", b","]
STOP, AN, N, A, LEE, WENT, COMMA = range(7)


@pytest.mark.parametrize(
    ("tokens", "rewarded"),
    [
        ([AN, N], 2),
        ([AN, N, COMMA, WENT], 2),
        ([AN, N, LEE], 3),
        ([AN, N, AN, N], 4),
        ([AN, AN, N], 2),
        ([WENT, AN], 0),
        ([AN, WENT], 0),
        ([AN, N, A], 0),
    ],
)
def test_only_whole_listed_words_keep_their_bonus(tokens, rewarded):
    scorer = hotwords.Bonus(Trie([[AN, N], [AN, N, LEE]]), SimpleNamespace(piece=PIECES.__getitem__), len(PIECES))
    scorer.start(random_memory([3]))
    total = 0.0
    for token in [*tokens, STOP]:
        total += scorer.score(torch.zeros(1, 1, len(PIECES)), None)[0, 0, token].item()
        scorer.reorder(None, torch.tensor([[0]]), torch.tensor([[token]]))
    assert total == pytest.approx(rewarded * hotwords._BONUS)
