from itertools import groupby, product

import numpy as np
import pytest
import torch

from asr.align.forced import first_frames, token_spans
from asr.align.path import token_boundaries
from asr.align.words import group_words, without_pauses


def test_the_path_follows_attention_in_order_despite_a_stray_peak():
    attention = np.full((3, 12), 0.01, np.float32)
    attention[0, 2:4] = attention[1, 4:9] = attention[2, 9:] = 0.3
    attention[2, 3] = 0.9
    assert token_boundaries(attention).tolist()[1:] == [4, 9]


def test_words_keep_their_punctuation_and_whole_characters():
    words = group_words([b" Hel", b"lo", b",", b" ", b"\xe4\xb8", b"\x96", "界".encode(), "。".encode(), b" it", b"'s"])
    assert words == [(" Hello,", 0, 2, 3), (" 世", 3, 6, 6), ("界。", 6, 7, 8), (" it's", 8, 10, 10)]


def test_a_word_does_not_cover_the_pause_beside_it():
    speech = np.float32([1] * 2 + [0] * 20 + [1] * 10 + [0] * 18)
    assert without_pauses(0.0, 1.6, speech) == pytest.approx((21 * 0.032, 32 * 0.032))


def test_forced_alignment_finds_the_best_of_all_paths():
    scores, frames, texts = torch.randn(4, 6, 3).log_softmax(-1), [6, 4, 5, 3], [[1, 2, 1], [2, 2], [1], []]
    tokens = torch.tensor([text + [1] * (3 - len(text)) for text in texts])
    starts = first_frames(scores, torch.tensor(frames), tokens, torch.tensor(list(map(len, texts))), blank=0)
    for clip, (length, text) in enumerate(zip(frames, texts, strict=True)):
        paths = [path for path in product(range(3), repeat=length) if [t for t, _ in groupby(path) if t] == text]
        best = max(paths, key=lambda path: scores[clip, range(length), path].sum())
        firsts = [frame for frame, token in enumerate(best) if token and token != (0, *best)[frame]]
        assert starts[clip].tolist() == firsts + [length] * (3 - len(text))


def test_spans_reach_half_way_to_the_neighbours():
    spans = token_spans(torch.tensor([[4, 12, 13]]), torch.tensor([19]), 22, margin=1)[0]
    assert [row.nonzero()[[0, -1], 0].tolist() for row in spans] == [[2, 8], [8, 13], [12, 16], [16, 18]]
