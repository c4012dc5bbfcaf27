from itertools import groupby, product

import numpy as np
import pytest
import torch

from asr.align.forced import ctc_forced_align, token_spans
from asr.align.path import stall_counts, token_boundaries
from asr.align.pauses import even_bursts, skipped_speech
from asr.align.timing import times_from_ctc
from asr.align.words import group_words
from asr.audio.windows import Window


def window_of(*parts):
    """From (seconds, is_sound) pairs. The detector hears speech throughout, as it does over short gaps."""
    tone = np.sin(np.arange(160_000, dtype=np.float32))
    samples = np.concatenate([tone[: round(16000 * seconds)] * is_sound for seconds, is_sound in parts])
    return Window(0.0, samples, np.ones(-(-len(samples) // 512), np.float32))


def test_the_path_follows_attention_in_order_despite_a_stray_peak():
    attention = torch.full((3, 60), 0.001)
    attention[0, 10:20] = attention[1, 20:45] = attention[2, 45:] = 0.05
    attention[2, 15] = 0.4
    assert token_boundaries(attention)[1:] == [20, 45]


def test_a_lone_word_after_a_long_silence_keeps_its_place():
    attention = torch.zeros(2, 200)
    attention[0, 150:170], attention[1, :140], attention[1, 170:] = 0.05, 0.005, 0.01
    assert token_boundaries(attention) == pytest.approx([147, 170], abs=4)


def test_tokens_that_stand_still_or_turn_back_are_counted_and_real_repeats_are_not():
    def counts(*places, piece=b" no"):
        return stall_counts(torch.eye(10)[list(places)], [piece] * len(places))

    assert counts(0, 0, 0, 2, piece="क".encode()[:2]) == [0, 0.25, 0.5, 0]
    assert counts(0, 2, 4, 6) == [0, 0, 0, 0]
    assert counts(0, 2, 2, 2, 4) == [0, 0, 1, 2, 0]
    assert counts(0, 2, 4, 0, 2, 4) == [0, 0, 0, 1, 2, 3]


def test_words_keep_their_punctuation_and_whole_characters():
    words = group_words([b" Hel", b"lo", b",", b" ", b"\xe4\xb8", b"\x96", "界".encode(), "。".encode(), b" it", b"'s"])
    assert words == [(" Hello,", 0, 2, 3), (" 世", 3, 6, 6), ("界。", 6, 7, 8), (" it's", 8, 10, 10)]


def test_ctc_times_ignore_where_a_bare_space_is_marked():
    times = times_from_ctc([0, 25, 30, 31, 50], [False, True, True, False, True], 0.04)
    assert times.starts == pytest.approx([0.82, 0.82, 1.12, 1.62, 1.62, 2.22])


def test_speech_where_no_token_was_read_is_found_up_to_the_nearest_lulls():
    window = window_of((1.0, 1), (0.2, 0), (3.0, 1), (0.2, 0), (1.0, 1))
    assert np.ravel(skipped_speech(window, [0.2, 0.6, 4.7, 5.1])) == pytest.approx([1.0, 4.4], abs=0.05)
    assert skipped_speech(window, [0.2, 1.8, 3.4, 5.1]) == []


def test_only_bursts_of_like_lengths_are_counted():
    assert {len(each) for each in even_bursts(window_of(*[(0.3, 1), (0.15, 0)] * 6), 0, 2.7)} == {6}
    assert not list(even_bursts(window_of((0.2, 1), (0.3, 0), (0.9, 1), (0.3, 0), (0.2, 1)), 0, 1.9))


def test_forced_alignment_finds_the_best_of_all_paths():
    scores, frames, texts = torch.randn(4, 6, 3).log_softmax(-1), [6, 4, 5, 3], [[1, 2, 1], [2, 2], [1], []]
    tokens = torch.tensor([text + [1] * (3 - len(text)) for text in texts])
    starts = ctc_forced_align(scores, torch.tensor(frames), tokens, torch.tensor(list(map(len, texts))), blank=0)
    for clip, (length, text) in enumerate(zip(frames, texts, strict=True)):
        paths = [path for path in product(range(3), repeat=length) if [t for t, _ in groupby(path) if t] == text]
        best = max(paths, key=lambda path: scores[clip, range(length), path].sum())
        firsts = [frame for frame, token in enumerate(best) if token and token != (0, *best)[frame]]
        assert starts[clip].tolist() == firsts + [length] * (3 - len(text))


def viterbi_starts(scores, text):
    """The textbook search, a frame at a time, with blank 0. A path is its score and its tokens' first frames."""
    labels, paths = [0, *(label for token in text for label in (token, 0))], {0: (0.0, ())}
    for frame, row in enumerate(scores.tolist()):
        moves = {}
        for state, (score, starts) in paths.items():
            for target in range(state, min(state + 3, len(labels))):
                if target - state < 2 or labels[target] != labels[state]:
                    entered = (frame,) if target % 2 and target != state else ()
                    moves.setdefault(target, []).append((score + row[labels[target]], starts + entered))
        paths = {state: max(options) for state, options in moves.items()}
    return list(max(path for state, path in paths.items() if state >= len(labels) - 2)[1])


@pytest.mark.parametrize("count", [0, 1, 2, 5, 16, 37])
def test_forced_alignment_equals_the_search_by_frames(count):
    scores, tokens = (4 * torch.randn(5, 90, 4)).log_softmax(-1), torch.randint(1, 4, (5, count))
    frames, lengths = torch.tensor([90, 80, 75, 90, 76]), torch.tensor([count, count // 2, count, 0, count * 3 // 4])
    starts = ctc_forced_align(scores, frames, tokens, lengths, blank=0).tolist()
    for clip, (size, length) in enumerate(zip(frames.tolist(), lengths.tolist(), strict=True)):
        expected = viterbi_starts(scores[clip, :size], tokens[clip, :length].tolist())
        assert starts[clip] == expected + [size] * (count - length)


def test_spans_reach_half_way_to_the_neighbours():
    spans = token_spans(torch.tensor([[4, 12, 13]]), torch.tensor([19]), 22, margin=1)[0]
    assert [row.nonzero()[[0, -1], 0].tolist() for row in spans] == [[2, 8], [8, 13], [12, 16], [16, 18]]
