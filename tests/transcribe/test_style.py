"""The style stage on its way through files, streams, alternatives and the page's training data."""

import pytest

from asr import AsrError, Recognizer
from asr.output.paragraphs import ParagraphBreaks
from asr.serve.answers import page_words
from tests.support import assert_well_timed, words_of
from tests.transcribe.test_routing import CASES, Case, machine, speech  # noqa: F401

SAID, TIDY = "Um, we we made twenty five percent, Jon.", "We made 25%, Jon."


@pytest.fixture
def recognizer(machine, monkeypatch):  # noqa: F811
    monkeypatch.setitem(CASES, "english", Case(SAID, 0.99, {"en": 1.0}))
    return Recognizer(machine.models("parakeet"))


def heard(recognizer, *kinds, **options):
    return recognizer.transcribe(speech(*kinds or ["english"]), 16000, language="en", **options)


def test_the_text_is_tidy_with_true_times_unless_it_is_to_be_verbatim(recognizer, monkeypatch):
    tidy, verbatim = heard(recognizer, n_best=2), heard(recognizer, verbatim=True)
    assert (tidy.text, tidy.alternatives[0].text, verbatim.text) == (TIDY, TIDY, SAID)
    assert_well_timed(tidy)
    assert (words_of(tidy)[2].start, words_of(tidy)[2].end) == (words_of(verbatim)[4].start, words_of(verbatim)[6].end)
    monkeypatch.setattr(recognizer._model, "is_verbatim", True)
    assert heard(recognizer).text == SAID


def test_replacements_come_from_a_file_or_a_dict(recognizer, tmp_path):
    (rules := tmp_path / "rules.txt").write_text("jon => John\n")
    assert heard(recognizer, replace=rules).text == heard(recognizer, replace={"Jon": "John"}).text
    assert heard(recognizer, replace=rules, verbatim=True).text == SAID.replace("Jon", "John")
    with pytest.raises(AsrError, match="replace must be"):
        heard(recognizer, replace=["Jon"])


def test_a_stream_shows_what_a_file_gets(recognizer):
    stream = recognizer.stream(language="en", realtime=False)
    words = [*stream.feed(speech("english")[:56_000]).words, *stream.finish().words]
    assert "".join(each.word for each in words).strip() == stream.transcript.text == TIDY


def test_the_page_is_told_what_was_said_for_its_training_data(recognizer):
    (segment,) = heard(recognizer, replace={"Jon": "John"}).segments
    said = "".join(each.get("verbatim", each["word"]) for each in page_words(segment.words, ParagraphBreaks()))
    assert said.lower().endswith("we made twenty five percent, john.")


def test_a_window_after_a_full_stop_begins_with_a_capital(recognizer, monkeypatch):
    monkeypatch.setitem(CASES, "accent", Case("and then we all went home to bed.", 0.99, {"en": 1.0}))
    texts = [each.text for each in recognizer.segments(speech("english", "accent"), 16000, language="en")]
    assert (
        "".join(texts).strip()
        == heard(recognizer, "english", "accent").text
        == f"{TIDY} And then we all went home to bed."
    )
