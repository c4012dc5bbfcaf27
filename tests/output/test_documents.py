import io
import json
from dataclasses import replace

import docx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from asr.errors import AsrError
from asr.output.formats import render
from asr.output.layout import Layout
from asr.output.paragraphs import paragraphs
from asr.output.saved import transcript_from
from asr.output.subtitles import CueLimits, make_cues
from asr.output.writer import ALL_FORMATS
from asr.text.scripts import split_line
from asr.transcribe.words import scored_segment
from asr.transcript import Transcript, Word, spoken_by


def said(*turns):
    """Each a speaker, a text, and the pause before it."""
    segments, time = [], 0.0
    for speaker, text, pause in turns:
        time += pause
        words = [Word(word, time, time := time + 0.25, 0.25 if "odd" in word else 1.0) for word in split_line(text)]
        segments.append(spoken_by(scored_segment(len(segments), words), speaker))
    return Transcript(segments, "en", time + 5, [])


def text_of(name, transcript):
    return render(name, transcript, Layout("talk")).decode()


TALK = said(("Ann <b>", "Is *it* odd?", 0), ("Bo", "Yes.", 0.5))


def test_each_format_carries_speakers_in_its_usual_way():
    assert text_of("txt", TALK) == "Ann <b>: Is *it* odd?\nBo: Yes.\n"
    assert "\n<v Ann &lt;b&gt;>Is *it* odd?\n" in text_of("vtt", TALK) and "\nBo: Yes.\n" in text_of("srt", TALK)
    assert text_of("tsv", TALK).splitlines()[::2] == ["start\tend\tspeaker\ttext", "1250\t1500\tBo\tYes."]
    assert text_of("rttm", TALK).splitlines()[1] == "SPEAKER talk 1 1.250 0.250 <NA> <NA> Bo <NA> <NA>"
    assert text_of("md", TALK).startswith("# talk\n\n**Ann \\<b\\>** (0:00)\n\nIs \\*it\\* odd?\n")
    page = text_of("html", TALK)
    assert "<b>" not in page and page.count('class="doubtful"') == 1 and "http" not in page


def test_a_word_document_has_styles_and_directions():
    transcript = said(("Ann", "Hello \x07there.", 0), ("דנה", "OK שלום לכולם.", 61))
    lines = docx.Document(io.BytesIO(render("docx", transcript, Layout("talk")))).paragraphs
    assert [each.style.name for each in lines] == ["Title", *["Speaker", "Transcript"] * 2]
    assert [each.text for each in lines[1:4]] == ["Ann  0:00", "Hello there.", "דנה  1:01"]
    assert ["<w:bidi" in each._p.xml for each in lines] == [False, False, False, True, True]
    assert '<p dir="rtl">' in text_of("html", transcript)


def test_paragraphs_end_at_speakers_pauses_and_sentences_and_stay_short():
    sentence = "This is one more sentence of a talk that goes on and on."
    talk = said(*[(None, sentence, 2 if place == 5 else 0.1) for place in range(60)], (None, "Late.", 6))
    sizes = [each.text.count(".") for each in paragraphs(talk)]
    assert sizes[0] == 5 and sizes[-1] == 1 and sum(sizes) == 61 and max(sizes) <= 13


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("今日は天気がいいので、図書館まで歩いて行きました。", ["天気", "図書館", "ので、", "ました。"]),
        ("วันนี้อากาศดีมากเราจึงเดินไปห้องสมุดด้วยกัน", ["อากาศ", "สมุด"]),
    ],
)
@pytest.mark.parametrize("width", [10, 13, 16])
def test_lines_without_spaces_break_between_words(text, words, width):
    lines = [line for cue in make_cues(said((None, text, 0)), CueLimits(width)) for line in cue.lines]
    assert "".join(lines) == text and len(lines) > 1 and all(any(word in line for line in lines) for word in words)


def test_a_saved_transcript_is_written_again_with_names_and_corrections(command, tmp_path):
    TALK.write(path := tmp_path / "talk.json")
    assert transcript_from(json.loads(path.read_text()), "").segments[1].words == TALK.segments[1].words
    path.write_text(path.read_text().replace('"text": " Yes."', '"text": " Yes, very."'))
    assert command("convert", path, "--speaker-names", "2=Cy")[1] == "Ann <b>: Is *it* odd?\nCy: Yes, very.\n"
    assert command("convert", path, "--output-format", "all,docx,md,html", "--output-dir", tmp_path / "out")[0] == 0
    assert {each.suffix[1:] for each in (tmp_path / "out").iterdir()} == set(ALL_FORMATS)


@pytest.mark.parametrize("name", ALL_FORMATS)
def test_control_characters_reach_no_format(name):
    clean = said(("Ann", "1. <b> one", 0))
    words = [replace(word, word="\x07".join(word.word) + "\0\x7f\x9b") for word in clean.segments[0].words]
    segment = replace(clean.segments[0], text="".join(word.word for word in words), words=words)
    dirty = replace(clean, segments=[spoken_by(segment, "A\x1bnn")])
    assert render(name, dirty, Layout("a\x08")) == render(name, clean, Layout("a"))


def edited(change):
    content = json.loads(text_of("json", said((None, "One two three four.", 1), (None, "Five six seven eight.", 3))))
    change(content["segments"])
    return transcript_from(content, "a.json")


def test_segments_out_of_order_are_sorted():
    assert edited(list.reverse) == edited(len) and [each.id for each in edited(list.reverse).segments] == [0, 1]


@pytest.mark.parametrize(
    ("start", "end", "starts"),
    [
        (11, 12, [11, 11.25, 11.5, 11.75]),
        (1.125, 2.125, [1.125, 1.375, 1.625, 1.875]),
        (0.5, 3, [0.5, 1.25, 1.5, 1.75]),
        (20, 22, [20, 20.5, 21, 21.5]),
        (5.25, 7.25, [5.25, 5.75, 6.25, 6.75]),  # amid the other segment
    ],
)
def test_a_segments_edited_times_count_in_every_format(start, end, starts):
    transcript = edited(lambda segments: segments[0].update(start=start, end=end))
    (segment,) = (each for each in transcript.segments if "One" in each.text)
    assert [word.start for word in segment.words] == starts and segment.words[-1].end == end
    (cue,) = (each for each in make_cues(transcript, CueLimits()) if each.lines == ["One two three four."])
    assert cue.start == 1000 * start and 0 <= cue.end - 1000 * end < 200
    times = [float(row.split()[2]) for row in text_of("ctm", transcript).splitlines()]
    assert times == sorted(times) and f"{1000 * start:.0f}\t{1000 * end:.0f}\tOne" in text_of("tsv", transcript)


_VALUES = st.sampled_from([None, -1, 0, 2.5, 1e300, float("nan"), True, "", " a", "b c", "\ud800", [], {}])
_WORDS = st.lists(st.fixed_dictionaries({"word": _VALUES, "start": st.just(0), "end": _VALUES}), max_size=2)
_SEGMENT = st.fixed_dictionaries(
    {"start": st.just(0), "end": st.just(3), "text": st.text() | _VALUES},
    optional={"words": _WORDS, "speaker": _VALUES},
)


@given(st.lists(_SEGMENT, max_size=2))
def test_any_json_gives_every_format_or_one_line(segments):
    try:
        transcript = transcript_from({"segments": segments}, "a.json")
    except AsrError as error:
        assert str(error).startswith("a.json: ") and "\n" not in str(error)
    else:
        assert all(isinstance(render(name, transcript, Layout()), bytes) for name in ALL_FORMATS if name != "docx")
