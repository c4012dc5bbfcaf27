import numpy as np
import torch

from asr.audio.windows import Window
from asr.search.guard import AlignmentGuard
from tests.support import random_memory, step_of

STOP, WORD = range(2)


def charges(places, speech_seconds=10.0):
    """What the guard adds to (stop, word) at each step, for attention at these frames of 0.1 s."""
    speech = (np.arange(313) * 0.032 < speech_seconds).astype(np.float32)
    guard, rows = AlignmentGuard([Window(0.0, np.zeros(160_000, np.float32), speech)], 0.1, STOP, torch.ones_like), []
    guard.start(random_memory([100]))
    for place in places:
        rows.append(guard.score(torch.zeros(1, 2), step_of([0], torch.eye(100)[place][None]))[0])
        guard.reorder(torch.tensor([0]), torch.tensor([WORD]))
    return torch.stack(rows)


def test_a_loop_is_charged_more_and_more_and_may_always_stop():
    for places in ([10, 20, 30, 30, 30, 30, 30, 30], [10, 20, 30, 10, 20, 30, 10, 20]):
        scores = charges(places)
        assert scores[:, WORD].tolist() == [0, 0, 0, 0, 0, -1, -2, -3] and scores[-1, STOP] == 0


def test_words_that_are_read_from_new_audio_cost_nothing():
    assert not charges(range(5, 100, 5))[:, WORD].any()


def test_stopping_is_held_while_speech_is_left_even_if_attention_jumps_to_the_end():
    assert charges([10, 20, 99])[-1, STOP] == -5
    assert charges([10, 20, 99], speech_seconds=2.5)[-1, STOP] == 0


def test_each_beam_and_clip_keeps_its_own_path():
    windows = [Window(0.0, np.zeros(16000, np.float32), np.zeros(32, np.float32))] * 2
    guard = AlignmentGuard(windows, 0.1, STOP, torch.ones_like)
    guard.start(random_memory([3, 10]))
    guard.score(torch.zeros(2, 2), step_of([0, 1], torch.eye(10)[[1, 1]]))
    guard.reorder(torch.tensor([1, 1]), torch.tensor([WORD, WORD]))
    for step in range(4):  # one beam stalls and one moves on, and they change places at each step
        places = [1, 2 + step][:: (-1) ** step]
        scores = guard.score(torch.zeros(2, 2), step_of([1, 1], torch.eye(10)[places]))
        guard.reorder(torch.tensor([1, 0]), torch.tensor([WORD, WORD]))
    assert scores[:, WORD].tolist() == [0, -2]
