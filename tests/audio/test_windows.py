from itertools import pairwise, repeat

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from asr.audio import windows
from asr.audio.windows import cut_windows
from tests.support import sample_audio


def test_long_speech_is_cut_in_its_pauses_and_nothing_is_lost():
    audio = np.tile(sample_audio(), 9)
    found = list(cut_windows(np.array_split(audio, 13), 30))
    assert sum(len(window.samples) for window in found) == len(audio) and max(w.seconds for w in found) <= 30
    assert all(np.abs(window.samples[-800:]).max() < 0.01 for window in found)


def test_long_silence_is_left_out_and_times_are_kept():
    silence = np.zeros(16000 * 40, np.float32)
    first, second = cut_windows([silence, sample_audio(), silence, sample_audio(), silence], 30)
    assert first.start == pytest.approx(39.8, abs=0.3) and second.start == pytest.approx(88.6, abs=0.3)
    assert first.seconds < 10 and second.seconds < 10


def test_an_endless_stream_is_read_only_a_little_ahead():
    speech, read = sample_audio(), []
    next(cut_windows((read.append(1) or block for block in repeat(speech)), 30))
    assert len(read) * len(speech) / 16000 < 60


@given(st.lists(st.tuples(st.booleans(), st.integers(1, 400_000)), max_size=8), st.sampled_from([1.0, 7.0, 30.0]))
def test_windows_are_ordered_bounded_and_cover_all_speech(runs, limit):
    class LoudIsSpeech:
        def probabilities(self, samples):
            return (np.pad(np.abs(samples), (0, -len(samples) % 512)).reshape(-1, 512).max(1) > 0.1).astype(np.float32)

    audio = np.concatenate([[], *(np.resize([0.5, -0.5], length) * is_speech for is_speech, length in runs)])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(windows, "Vad", LoudIsSpeech)
        found = list(cut_windows([audio.astype(np.float32)], limit))
    assert all(0 < window.seconds <= limit for window in found)
    assert all(a.start + a.seconds <= b.start + 1e-6 for a, b in pairwise(found))
    for window in found:
        audio[round(window.start * 16000) :][: len(window.samples)] = 0
    assert np.count_nonzero(audio) <= 1
