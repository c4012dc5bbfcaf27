from itertools import combinations, pairwise

import numpy as np
import pytest
import torch

from asr.align.acoustics import running_scores
from asr.align.edges import spell_out, trace_letters, word_times
from asr.align.letters import ANY_SOUND, HOP_SECONDS, SILENCE, letter_classes, letter_features
from asr.align.timing import times_from_attention, times_from_ctc
from asr.align.words import WordTokens, group_words
from asr.audio.vad import Vad
from asr.audio.windows import Window
from tests.support import sample_audio

# Where the sample's first words meet, by PocketSphinx's forced aligner.
PIECES = [b" The", b" morning", b" train", b" left", b" the", b" station"]
EDGES = [0.21, 0.27, 0.61, 0.95, 1.23, 1.32, 1.92]


def sums_of(*parts):
    """From (seconds, letter) pairs. A space is a pause, and `?` is speech that sounds like no letter."""
    sounds = [letter for seconds, letter in parts for _ in range(round(seconds / HOP_SECONDS))]
    scores = np.full((ANY_SOUND + 1, len(sounds)), -3.0)
    for hop, sound in enumerate(sounds):
        scores[[SILENCE] if sound == " " else [ANY_SOUND, *letter_classes(sound)], hop] = 2.0
        scores[SILENCE, hop] -= 4 * (sound != " ")
    return np.pad(scores.cumsum(1), ((0, 0), (1, 0)))


def timed(pieces, peaks, sums):
    times = times_from_ctc([round(100 * peak) for peak in peaks], [True] * len(peaks), 0.01)
    return np.ravel(word_times(group_words(pieces), pieces, times, sums))


def window_of(samples):
    return Window(0.0, samples, Vad().probabilities(samples))


def test_letters_lose_their_case_accents_and_doubling_and_other_characters_are_any_sound():
    assert letter_classes(" «Émma's!»") == letter_classes("emas") and len(letter_classes("thatch")) == 4
    assert letter_classes("42%") == letter_classes("мир") == [ANY_SOUND] * 3 and letter_classes("…") == []


def test_the_features_do_not_depend_on_the_level():
    torch.testing.assert_close(
        letter_features(sample_audio() / 300), letter_features(sample_audio()), atol=1e-3, rtol=0
    )


def test_spelling_finds_the_best_of_all_divisions():
    generator, letters = np.random.default_rng(0), [2, 0, 2]
    starting, sums = generator.normal(size=10), generator.normal(size=(3, 10)).cumsum(1)

    def score(edges):
        return starting[edges[0]] + sum(
            sums[c, b] - sums[c, a] for c, (a, b) in zip(letters, pairwise(edges), strict=True)
        )

    ending, entries = spell_out(starting, sums, letters, 1)
    assert np.isneginf(ending[:3]).all()
    for end in range(3, 10):
        best = max(((*firsts, end) for firsts in combinations(range(end), 3)), key=score)
        assert ending[end] == pytest.approx(score(best)) and (*trace_letters(entries, end, 1), end) == best


@pytest.mark.parametrize("shift", [-0.15, 0.0, 0.15])
def test_words_that_run_together_part_where_their_letters_do(shift):
    sums = sums_of((0.4, " "), (0.1, "a"), (0.3, "s"), (0.1, "m"), (0.2, "e"), (0.4, " "))
    assert timed([b" as", b" me"], [0.6 + shift, 0.95 + shift], sums) == pytest.approx([0.4, 0.8, 0.8, 1.1])


def test_a_word_does_not_cover_the_pause_beside_it_but_keeps_a_closure_inside_it():
    sums = sums_of(
        (0.5, " "), (0.2, "u"), (0.1, "p"), (0.12, " "), (0.1, "t"), (0.2, "o"), (1.0, " "), (0.4, "a"), (0.5, " ")
    )
    pieces = [b" up", b"to", b",", b" a"]
    assert timed(pieces, [0.6, 1.0, 2.0, 2.3], sums) == pytest.approx([0.5, 1.22, 2.22, 2.62])


def test_the_first_word_is_not_drawn_to_a_noise_before_it():
    sums = sums_of((0.5, " "), (0.3, "s"), (1.7, " "), (0.1, "s"), (0.2, "o"), (0.3, "a"), (0.4, " "))
    pieces, times = [b" so", b" a"], times_from_attention(torch.eye(175)[[130, 148, 165]], 0.02, 0.0)
    assert word_times(group_words(pieces), pieces, times, sums)[0] == pytest.approx((2.5, 2.8))


def test_a_word_does_not_spread_over_speech_that_got_no_words():
    start, end = timed([b" 7"], [3.0], sums_of((6.0, "?")))
    assert 2.4 < start < 3.0 < end < 3.7


def test_words_of_another_script_are_parted_by_their_tokens_and_the_pauses():
    sums = sums_of((0.3, " "), (0.6, "?"), (0.3, " "), (0.3, "?"), (0.3, " "))
    times = timed([each.encode() for each in "世界好"], [0.45, 0.75, 1.35], sums)
    assert times == pytest.approx([0.3, 0.6, 0.6, 0.9, 1.2, 1.5], abs=0.021)


@pytest.mark.parametrize("seconds", [0.02, 0.2, 2.0])
def test_words_stay_in_order_and_inside_the_audio_whatever_their_tokens_say(seconds):
    pieces = [b" crowded", b" -", b" a", b" words"] * 3
    times = timed(pieces, [9.0] * 6 + [0.0] * 6, sums_of((seconds, " ")))
    assert times[0] >= 0 and (np.diff(times) >= 0).all() and times[-1] <= seconds
    assert seconds < 2 or (times[1::2] - times[::2] > 0.039).all()


def test_a_written_word_without_tokens_gets_a_time():
    words, times = [WordTokens(" a", 0, 1, 1), WordTokens(" ☃", 1, 1, 1)], times_from_ctc([5], [True], 0.08)
    first, second = word_times(words, [b" a"], times, sums_of((0.3, " "), (0.3, "a"), (0.4, " ")))
    assert first[0] == pytest.approx(0.3) and first[1] <= second[0] < second[1] <= 1


@pytest.mark.parametrize("shift", [-0.12, 0.12])
def test_real_speech_corrects_tokens_that_are_early_or_late(shift):
    peaks = [(start + end) / 2 + shift for start, end in pairwise(EDGES)]
    times = timed(PIECES, peaks, running_scores(window_of(sample_audio()[:35000])))
    assert times == pytest.approx(np.repeat(EDGES, 2)[1:-1], abs=0.07)


def test_a_lone_word_in_a_long_silence_still_sounds_like_its_letters():
    word = sample_audio()[round(16000 * EDGES[-2]) : round(16000 * EDGES[-1])]
    scores = np.diff(running_scores(window_of(np.pad(word, 48000))))
    # Silence and then an s is also how an x sounds, whose k is a closure.
    assert set(scores[:, 151:155].sum(1).argsort()[-2:]) == set(letter_classes("sx"))
    assert scores[:, :140].sum(1).argmax() == SILENCE


def test_a_lone_word_has_the_same_features_however_long_the_silence_around_it():
    word = sample_audio()[round(16000 * EDGES[-2]) : round(16000 * EDGES[-1])]
    near, far = (letter_features(np.pad(word, 320 * hops))[hops : hops + 30] for hops in (30, 300))
    torch.testing.assert_close(near, far, atol=1e-3, rtol=0)


def test_no_word_lies_in_a_span_that_is_declared_empty():
    sums = running_scores(window_of(sample_audio()[:35000]), [(0.0, 0.5)])
    assert timed(PIECES[1:], [(start + end) / 2 for start, end in pairwise(EDGES[1:])], sums)[0] == pytest.approx(0.5)


@pytest.mark.parametrize("count", [1, 320, 16000])
def test_digital_silence_of_any_length_has_finite_scores(count):
    sums = running_scores(window_of(np.zeros(count, np.float32)))
    assert np.isfinite(sums).all() and sums.shape[1] == -(-count // 320) + 1
