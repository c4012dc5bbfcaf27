import pytest
from hypothesis import given
from hypothesis import strategies as st

from asr.text.normalise import fold
from asr.text.restyle import restyled, unstyled


@pytest.mark.parametrize(
    ("text", "heard", "expected"),
    [
        ("WELL I SAW DORA IS SHE HERE", "Well, I saw Dora. Is she here?", "Well, I saw Dora. Is she here?"),
        ("we met kate at nasa", "We met Katie at NASA.", "We met Kate at NASA."),
        ("FOUR SIX TWO", "462.", "Four six two."),
        ("HE SAID NO MORE THAN THAT", 'He said, "no."', "He said, no more than that."),
        ("WE MET MISTER SMITH", "We met Mr. Smith.", "We met mister Smith."),
        ("გამარჯობა", "", "გამარჯობა"),
        ("GOOD DAY", "", "Good day"),
        ("你好我很好", "你好，我很好。", "你好，我很好。"),
    ],
)
def test_style_comes_from_what_was_heard(text, heard, expected):
    assert unstyled([text]) and restyled([text], [heard]) == [expected]


def test_a_misheard_name_takes_its_capital_from_the_other_texts():
    assert restyled(["ASK LILY NOW", "SEE LILY"], ["Ask Lily now.", "See really."])[1] == "See Lily."


def test_styled_text_is_left_alone():
    assert not any(unstyled([text]) for text in ["Hello there", "hello, there", "你好。", "我去了NBA。", ""])
    assert not unstyled(["Set the altimeter.", "Thank you.", "QNH 1013"])


def test_turkish_keeps_its_two_letters_i():
    assert restyled(["İKİ KAPI AÇIK"], [""], "tr") == ["İki kapı açık"]


@given(st.text("ab I'", min_size=2), st.text("abAB I,.?\"'-"))
def test_the_words_never_change(text, heard):
    assert fold(restyled([text], [heard])[0]) == fold(text)
