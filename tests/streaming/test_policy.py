import pytest

from asr.streaming.policy import count_safe
from asr.transcript import Word

WORDS = [Word(" a", 0.0, 0.5, 0.99), Word(" part", 0.5, 1.0, 0.4), Word(" of", 1.0, 1.5, 0.99), Word(" it", 1.5, 2, 1)]


@pytest.mark.parametrize(
    ("previous", "now", "has_paused", "count"),
    [
        ([], 0.6, False, 0),  # too near the end of the audio
        ([], 2.6, False, 1),  # the doubtful word holds back the sure ones after it
        ([WORDS[0], Word(" port", 0.5, 1.0, 0.4)], 2.6, False, 1),
        ([WORDS[0], Word(" Part,", 0.5, 1.0, 0.4)], 2.6, False, 3),  # the last word waits for another
        (WORDS, 2.6, True, 4),  # or for a pause
        ([], 3.1, False, 3),  # no doubt waits for ever
    ],
)
def test_a_doubtful_word_waits_until_two_steps_agree(previous, now, has_paused, count):
    assert count_safe(WORDS, previous, now, has_paused) == count
