import pytest

from asr.streaming.overlap import count_repeated
from asr.transcript import Word


def spoken(text, start=0.0, probability=0.9):
    """A word every 0.3 s."""
    return [
        Word(f" {word}", start + 0.3 * at, start + 0.3 * (at + 1), probability) for at, word in enumerate(text.split())
    ]


@pytest.mark.parametrize(
    ("text", "start", "count"),
    [
        ("she draws close and satisfies. He could", 0.0, 5),
        ("She draws close and satisfies he could", 0.3, 5),  # late, so that the last one seems new
        ("she draws close and satisfies he could", -0.3, 5),  # early, so that the next one seems old
        ("And satisfied, he could", 0.9, 2),
        ("then she draws clothes and satis fies he", -0.4, 7),
        ("He could not forget", 1.5, 0),  # though its letters are among the committed ones
        ("", 0.0, 0),
    ],
)
def test_the_committed_words_are_found_though_their_times_and_spellings_move(text, start, count):
    assert count_repeated(spoken("She draws close and satisfies."), spoken(text, start)) == count


def test_a_word_that_is_really_said_again_is_new():
    assert count_repeated(spoken("no no"), spoken("no no no no")) == 2
    assert count_repeated([], spoken("no no")) == 0
