import numpy as np
import pytest

import asr
from asr.audio.recording import Recording
from asr.audio.windows import FRAME_SECONDS, Window
from asr.families.base.model import LanguageGuess
from asr.transcribe.language import LanguageTracker


def choose(languages, start, seconds, **chances):
    window = Window(start, None, np.ones(round(seconds / FRAME_SECONDS)))
    return languages.choose(LanguageGuess(0.0, dict.fromkeys(("en", "de", "es"), 0.0) | chances), window)


@pytest.mark.parametrize(("english", "expected"), [(0.35, "en"), (0.1, "de")])
def test_doubt_between_english_and_another_language_goes_to_english(english, expected):
    assert choose(LanguageTracker(), 0, 9, en=english, de=0.6) == expected


@pytest.mark.parametrize(("seconds", "english", "expected"), [(1.5, 0.03, "en"), (1.5, 0.002, "de"), (4, 0.03, "de")])
def test_a_shorter_stretch_needs_more_certainty_to_bring_in_a_language(seconds, english, expected):
    languages = LanguageTracker()
    choose(languages, 0, 20, en=0.99)
    assert choose(languages, 20, seconds, en=english, de=0.95) == expected


def test_a_doubtful_stretch_takes_the_language_around_it_in_any_order_of_decoding():
    languages = LanguageTracker()
    assert [choose(languages, 0, 20, en=0.99), choose(languages, 100, 20, de=0.99)] == ["en", "de"]
    assert choose(languages, 22, 1, en=0.3, de=0.6) == "en"
    assert choose(languages, 97, 1, en=0.6, de=0.3) == "de"
    assert choose(languages, 25, 2, en=0.05, de=0.9) == "de"


def test_a_meeting_with_accents_is_english(real_data):
    audio = Recording(real_data / "conversation/meetings/trn08.flac").read()  # base finds Welsh likelier
    transcript = asr.load("base", device="cpu").transcribe(audio, 16000, beam_size=1)
    assert {segment.language for segment in transcript.segments} == {"en"}
