import pytest
from hypothesis import given
from hypothesis import strategies as st

from asr.errors import AsrError
from asr.files import read_text
from asr.text.borrowing import with_marks_of
from asr.text.languages import LANGUAGE_NAMES, chinese_script, language_code
from asr.text.normalise import fold
from asr.text.scripts import written_words

SPOKEN = (
    "the reply was written in a sprawling feminine hand it was a little vague "
    "he gave the discussion up with a slight shrug of the shoulders"
)


def spoken(text):
    return "".join(word.text for word in written_words(text)).strip()


def test_every_sample_gives_exactly_the_spoken_words(real_data):
    paths = [path for path in (real_data / "inputs/scripts").iterdir() if path.suffix != ".flac"]
    assert len(paths) == 7 and {fold(spoken(read_text(path))) for path in paths} == {SPOKEN}


def test_labels_become_speakers_but_a_books_colon_is_speech():
    words = written_words("Ann: Yes.\nAnd so.\nDR. BO [0:04]: No.\nann: Well.")
    assert [(word.text, word.speaker) for word in words[2:4]] == [(" so.", "Ann"), (" No.", "DR. BO")]
    assert spoken(book := "Chapter One: The Start\nIt was.\nIt is.") == book.replace("\n", " ")


def test_other_subtitle_formats_give_their_text():
    events = "[Events]\nFormat: Layer, Start, End, Style, Name, MarginL, MarginR, MarginV, Effect, Text\n"
    line = r"Dialogue: 0,0:00:01.00,0:00:02.00,Default,,0,0,0,,{\i1}One,\Ntwo"
    assert spoken(f"[Script Info]\nScriptType: v4.00+\n[V4+ Styles]\n{events}{line}\n") == "One, two"


_LINES = st.lists(st.sampled_from(["one", "two words", "<I>three</I>", "it's 7"]), min_size=1, max_size=3)


@given(
    st.lists(_LINES, min_size=1, max_size=4),
    st.sampled_from([" --> ", "-->", " -> ", " – > ", " —> "]),
    st.sampled_from([",000", ".0", ""]),
    st.sampled_from(["\n", "\r\n", "\r\r\n", "\n\n"]),
    st.booleans(),
)
def test_subtitles_give_their_words_however_they_were_typed(cues, arrow, fraction, newline, is_numbered):
    cues = [[f"{line} c{number}" for line in lines] for number, lines in enumerate(cues)]
    blocks = (
        [*[str(n + 1)] * is_numbered, f"00:00:0{n}{fraction}{arrow}00:00:0{n + 1}{fraction}", *lines, ""]
        for n, lines in enumerate(cues)
    )
    text = newline.join(line for block in blocks for line in block)
    assert spoken(text) == " ".join(line for lines in cues for line in lines).replace("<I>", "").replace("</I>", "")


_PIECES = [*"\n\n <>:[]{}.,a語", "WEBVTT", "00:01", "-->", "1", "Ann:", "[Script Info]"]


@given(st.lists(st.sampled_from(_PIECES) | st.text()), st.booleans())
def test_any_text_gives_words_or_one_line(pieces, only_speech):
    try:
        assert all(word.text.strip() for word in written_words("".join(pieces), only_speech))
    except AsrError as error:
        assert "\n" not in str(error)


def test_tags_and_names_give_the_models_own_code():
    tags = [
        "nb",
        "nob",
        "jv",
        "iw",
        "fil",
        "pt_BR",
        "deu",
        "ger",
        "English",
        "in",
        "cmn",
        "zh-Hant-TW",
        "yue",
        "Castilian",
        "en_US.UTF-8",
    ]
    codes = ["no", "no", "jw", "he", "tl", "pt", "de", "de", "en", "id", "zh", "zh", "yue", "es", "en"]
    assert [language_code(tag, LANGUAGE_NAMES) for tag in tags] == codes
    assert [language_code(code, LANGUAGE_NAMES) for code in LANGUAGE_NAMES] == list(LANGUAGE_NAMES)
    scripts = {"zh": None, "zh-TW": "s2tw", "zh_cn": "t2s", "zh-Hant": "s2tw", "zh-HK": "s2hk", "en-US": None}
    assert {tag: chinese_script(tag) for tag in scripts} == scripts


@pytest.mark.parametrize("tag", ["", "-", "elvish", "x" * 1000, "und", "\0"])
def test_what_is_no_language_is_refused(tag):
    with pytest.raises(AsrError, match="unknown language"):
        language_code(tag, LANGUAGE_NAMES)


def test_a_changed_word_takes_the_marks_of_the_one_it_replaces():
    words, others = [" So", " Verloc", " Left", " C++"], [" So,", ' "Ver', ' lock,"', " left", " see."]
    assert with_marks_of(words, others) == [" So,", ' "Verloc,"', " left", " C++."]
    assert with_marks_of([" AT&T", " $5"], [" ATT,", " five."]) == [" AT&T,", " $5."]


def cues(*texts):
    return "".join(f"{n + 1}\n00:00:0{n},000 --> 00:00:0{n},900\n{text}\n\n" for n, text in enumerate(texts))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("We meet at\n10:30-11:00\nin the hall.", "We meet at 10:30-11:00 in the hall."),
        ("Speaker 1  0:03\nOne.\n\nSpeaker\u00a02  0:10\nTwo.", "One. Two."),
        ("0:00\none\n0:03\ntwo", "one two"),
        ("00:00:03 **Lee, Ann (she/her):** One.\n00:00:07 **Bo:** Two.", "One. Two."),
        ("host: one\nguest: two\nhost: three", "one two three"),
        ("[ar:Someone]\n[00:01.00]one <00:01.50>two", "one two"),
        ("Note: one\n" + "A day.\n" * 20 + "Note: two", "Note: one" + " A day." * 20 + " Note: two"),
        (cues("one", "one two", "one two three", "four", "four five"), "one two three four five"),
        (cues("<u>a</u> b c", "a <u>b</u> c", "a b <u>c</u>", "<u>d</u> e", "d <u>e</u>"), "a b c d e"),
        (cues("la la", "la la", "the end"), "la la la la the end"),
        (cues("one", "two").replace("1\n00", "1\n\u200f00"), "one two"),
    ],
    ids=lambda text: text[:12],
)
def test_other_programs_transcripts_give_the_spoken_words(text, expected):
    assert spoken(text) == expected


def test_a_first_cue_whose_times_cannot_be_read_is_not_dropped():
    with pytest.raises(AsrError, match="line 2"):
        written_words(cues("one", "two").replace(" --> ", " ", 1))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[Music]\nOne <b>two</b> [laughs], three.[1]", "One two, three."),
        ("♪ One ♪\n>> Two [door\nslams] three {cough}", "One Two three"),
        ("<p>R&amp;D<br>is **so** _very_ snake_case, 2 * 3 < 7</p>", "R&D is so very snake_case, 2 * 3 < 7"),
        ("[Music] <b>Ann:</b> One (or so).\n>> [Bo]: Two.\n**Ann:** Three.", "One (or so). Two. Three."),
        ("【音楽】今日", "今日"),
        (cues("[Applause]", "<i>one</i> [sighs]"), "one"),
    ],
)
def test_a_corpus_gets_only_what_is_spoken(text, expected):
    assert "".join(word.text for word in written_words(text, only_speech=True)).strip() == expected


def test_a_text_to_align_keeps_its_notes_and_either_way_words_keep_their_lines():
    assert spoken(text := "[door\nslams]\none") == "[door slams] one"
    assert [word[:2] for word in written_words(text, only_speech=True)] == [(" one", 3)]
