import numpy as np
import pytest

import asr
from asr.audio.recording import Recording
from asr.audio.windows import FRAME_SECONDS, Window
from asr.judge.decoded import LanguageGuess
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


def test_a_doubtful_stretch_takes_the_language_before_it():
    languages = LanguageTracker()
    assert [choose(languages, 0, 20, de=0.99), choose(languages, 20, 20, en=0.99)] == ["de", "en"]
    assert choose(languages, 40, 1, en=0.3, de=0.6) == "en"
    assert choose(languages, 41, 2, en=0.05, de=0.9) == "de"
    assert choose(languages, 43, 1, en=0.6, de=0.3) == "de"


@pytest.mark.slow
def test_a_meeting_with_accents_is_english(real_data):
    audio = Recording(real_data / "conversation/meetings/trn08.flac").read()  # base finds Welsh likelier
    transcript = asr.load("base", device="cpu").transcribe(audio, 16000, beam_size=1)
    assert {segment.language for segment in transcript.segments} == {"en"}


def test_noise_and_doubt_do_not_decide_a_recordings_language_and_clear_speech_does():
    languages = LanguageTracker()

    def choose(speech_seconds, **chances):
        return languages.choose(LanguageGuess(0.0, chances), Window(0, None, np.ones(int(speech_seconds / 0.032))))

    assert choose(0, en=0.6, de=0.3, es=0.1) == "en"
    assert choose(20, en=0.25, de=0.75, es=0.0) == "de"
    assert choose(20, en=0.0, de=0.99, es=0.0) == "de"
    assert choose(5, en=0.85, de=0.15, es=0.0) == "de"
    assert choose(5, en=0.0, de=0.01, es=0.99) == "es"
    assert choose(1, en=0.5, de=0.2, es=0.3) == "es"
