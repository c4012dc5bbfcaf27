import io

import numpy as np
import pytest

import asr
from tests.support import SAMPLE, SAMPLE_TEXT, assert_well_timed, sample_audio, words_of

FIRST, SECOND = SAMPLE_TEXT.replace(". ", ".|").split("|")


def starts(transcript):
    return [word.start for word in words_of(transcript)]


def test_the_true_text_keeps_its_spelling_and_gets_the_transcripts_times(tiny):
    text = SAMPLE_TEXT.upper().replace("SEVEN", "7")
    aligned = tiny.align(io.BytesIO(SAMPLE.read_bytes()), text)
    assert aligned.text == text and not aligned.disagreements and len(aligned.segments) == 2
    assert starts(aligned) == pytest.approx(starts(tiny.transcribe(SAMPLE)), abs=0.1)
    assert_well_timed(aligned)


def test_changed_added_and_missing_words_are_each_reported_and_move_no_others(tiny):
    lines = FIRST.replace("morning", "freight"), "None of this line was ever said.", "Nobody on board seemed to mind"
    text = "\n".join(lines) + " the river."
    aligned = tiny.align(SAMPLE, text)
    assert [(each.line, each.written, each.heard) for each in aligned.disagreements] == [
        (1, "freight", "morning"),
        (2, "None of this line was ever said.", ""),
        (3, "", "because the sun was rising over"),
    ]
    words = {word.word.strip(): word for word in words_of(aligned)}
    starts = {"freight": 0.27, "Nobody": 3.89, "river.": 7.86}  # by PocketSphinx's forced aligner, on the true text
    assert {word: words[word].start for word in starts} == pytest.approx(starts, abs=0.15)
    assert words["freight"].probability < 0.1 and words["mind"].end < 6.2 and aligned.text.split() == text.split()
    assert_well_timed(aligned)


def test_a_text_is_followed_across_windows_and_silences(tiny):
    audio = sample_audio()
    long = np.concatenate([audio, np.zeros(16000 * 20, np.float32), audio, audio[56000:], audio, audio[:56000]])
    aligned = tiny.align((long, 16000), " ".join([FIRST, SECOND] * 2 + [SECOND, FIRST, SECOND, FIRST]))
    assert not aligned.disagreements and aligned.segments[-1].start == pytest.approx(len(long) / 16000 - 3.3, abs=0.2)
    assert_well_timed(aligned)


@pytest.mark.parametrize("text", ["Hello", "quite another story " * 400, "你好，世界。", "…"])
@pytest.mark.parametrize("gain", [0, 1])
def test_a_text_that_is_not_spoken_still_gets_valid_times(tiny, text, gain):
    aligned = tiny.align((gain * sample_audio(), 16000), text, language="en")
    assert aligned.text == text.strip() and (aligned.disagreements or (text, gain) == ("…", 0))
    assert_well_timed(aligned)


def test_an_empty_text_is_refused(tiny):
    with pytest.raises(asr.AsrError, match="no words"):
        tiny.align(SAMPLE, "\n")


@pytest.mark.parametrize(("fee", "reported"), [("five guineas", []), ("nine guineas", ["nine guineas,"])])
def test_a_wrong_word_does_not_hide_behind_a_neighbour_that_is_misheard(tiny, real_data, fee, reported):
    text = f"It appeared that the terms would be {fee}, but there was no mention of the length of time which that fee"
    aligned = tiny.align(real_data / "inputs/clean.flac", f"{text} would cover.", language="en")
    assert [each.written for each in aligned.disagreements] == reported


def test_what_stands_in_round_brackets_is_reported_only_if_it_was_not_spoken(tiny):
    text = SAMPLE_TEXT.replace("seven minutes", "(seven minutes)").replace("Nobody", "(Laughter) Nobody")
    assert [each.written for each in tiny.align(SAMPLE, text, language="en").disagreements] == ["(Laughter)"]
