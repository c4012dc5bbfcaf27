import pytest

from asr.errors import UsageError
from asr.text.replacements import MAX_CHARACTERS, Replacements, read_replacements
from tests.text.spoken import spans, text_of, timed


@pytest.mark.parametrize(
    ("rules", "heard", "written"),
    [
        ({"jon": "John"}, 'JON met "Jon", not Jonas.', 'John met "John", not Jonas.'),
        ({"jon": "John"}, "Jon's dog, Jon’s cat, d'Jon.", "John's dog, John’s cat, d'John."),
        (
            {"don": "Dawn", "neil": "Neal", "s": "z"},
            "Don, don't tell O'Neil it's so.",
            "Dawn, don't tell O'Neil it's so.",
        ),
        ({"5": "five"}, "Take 5, not 5.2 or 2.5.", "Take five, not 5.2 or 2.5."),
        ({"gonna": "going to"}, "Gonna go? I'm gonna.", "Going to go? I'm going to."),
        ({"eye phone": "iPhone"}, "Eye phone sales.", "iPhone sales."),
        ({"Gap": "gap"}, "Mind the Gap.", "Mind the gap."),
        ({"gap": "GAAP"}, "A non-gap figure.", "A non-GAAP figure."),
        ({"new": "old", "new york": "NYC"}, "a new New York", "a old NYC"),
        ({"new york": "NYC"}, "It is new. York is not.", "It is new. York is not."),
        ({"cat": "dog", "dog": "cat"}, "a cat and a dog", "a dog and a cat"),
        ({"a.*": r"\1", "c++": "Rust"}, "an a.* in C++, not C", r"an \1 in Rust, not C"),
        ({"incorporated": "Inc."}, "Acme incorporated.", "Acme Inc."),
        ({"STRASSE": "Weg", "zoe\u0308": "Zoey"}, "die Straße von Zoë", "die Weg von Zoey"),
        ({"sort of": ""}, "Sort of fine, it was, sort of.", "Fine, it was."),
        ({"basically": ""}, "Basically.", ""),
        ({"北经": "北京"}, "我在北经，很好。", "我在北京，很好。"),
        ({"那个": ""}, "我那个很好。", "我很好。"),
        ({"कम": "x"}, "कमी कम", "कमी x"),
    ],
)
def test_rules_replace_whole_words(rules, heard, written):
    assert text_of(Replacements(rules).words(timed(heard))) == written


def test_new_words_take_the_time_of_those_that_they_replace():
    words = timed("a lock step b gonna c jon smyth")
    result = Replacements({"lock step": "Lockstep", "gonna": "go to", "jon smyth": "John Smith"}).words(words)
    assert spans(result[1:5]) == [(" Lockstep", 1, 3), (" b", 3, 4), (" go", 4, 4.5), (" to", 4.5, 5)]
    assert spans(result[6:]) == [(" John", 6, 7), (" Smith", 7, 8)]
    assert result[0] is words[0]


@pytest.mark.parametrize(
    ("heard", "count"),
    [("we like", 0), ("we like new", 1), ("we like new.", 0), ("in new york", 2), ("new york city", 0), ("", 0)],
)
def test_a_stream_holds_back_the_start_of_a_phrase(heard, count):
    assert Replacements({"new york city": "NYC"}).unsettled(timed(heard)) == count


def test_a_stream_does_not_cut_a_phrase_whose_end_may_start_another():
    assert Replacements({"a b": "x", "b c": "y"}).unsettled(timed("so a b")) == 2


def test_a_stream_knows_whether_a_sentence_begins():
    rules = Replacements({"gap": "hole"})
    assert [text_of(rules.words(timed("Gap"), timed(shown))) for shown in ("Mind the", "Stop.")] == ["hole", "Hole"]


@pytest.mark.parametrize(
    "content",
    [
        b"jon => John\nerm =>\n",
        b"\xef\xbb\xbfjon=>John\r\n\r\n  erm=>  \r\n",
        "jon → John\nerm →".encode("utf-16"),
        b"My corrections\n\n# names\njon -> John\nerm ->",
        b"heard\twritten\njon\tJohn\t\nerm\t\n\t\n",
        b"We heard\t\nMarch\t\nheard\twritten\njon\tJohn\nerm\t",
        b"from => to\njon => John\nerm =>",
        b'"jon" => "John"\nJON\t=>\tJohn\nerm => ""',
    ],
)
def test_files_are_read_as_people_save_them(tmp_path, content):
    (tmp_path / "rules.txt").write_bytes(content)
    assert text_of(read_replacements(tmp_path / "rules.txt").words(timed("we heard erm jon"))) == "we heard John"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a => b\nc d", ":2: .* is no rule"),
        (b"jon,John", ":1: .* is no rule"),
        (b"jon = John\na => b", ":1: .* is no rule"),
        (b"a => b => c", ":1: .*more than two sides"),
        (b"a => b\n\nA => c", ':3: "A" is already replaced with "b"'),
        (b"written\theard\nb\ta", ":1: .*wrong way round"),
        (b"a => \x1b[0mb", ":1: .*control character"),
        (b" => b", ":1: there is no word"),
        (b"a => b\nZo\xeb => c", ":2: not UTF-8"),
        (b"a => " + b"b" * (MAX_CHARACTERS + 1), ":1: .*over the limit"),
    ],
)
def test_a_bad_line_is_named(tmp_path, content, message):
    (tmp_path / "rules.txt").write_bytes(content)
    with pytest.raises(UsageError, match=f"rules.txt{message}"):
        read_replacements(tmp_path / "rules.txt")


def test_a_missing_file_and_rules_that_are_not_text_are_usage_errors(tmp_path):
    with pytest.raises(UsageError, match=r"absent\.txt"):
        read_replacements(tmp_path / "absent.txt")
    with pytest.raises(UsageError, match="from text to text"):
        Replacements({"a": None})
