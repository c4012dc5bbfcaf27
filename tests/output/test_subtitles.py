from itertools import pairwise, product

import pytest
from hypothesis import given
from hypothesis import strategies as st

from asr.output.subtitles import CueLimits, make_cues
from asr.transcript import Segment, Transcript, Word, spoken_by

DEFAULTS = CueLimits()


def segment_of(timed, start=0.0, channel=None):
    """From (text, seconds, pause after) triples."""
    words = []
    for text, seconds, pause in timed:
        words.append(Word(text, round(start, 3), round(start + seconds, 3), 1.0))
        start += seconds + pause
    return Segment(0, words[0].start, words[-1].end, "", [], words, 0, 0, 1, 0, channel=channel)


def cues_of(*segments, limits=DEFAULTS):
    return make_cues(Transcript(list(segments), "en", max(each.end for each in segments) + 5, []), limits)


def spoken(text, seconds_a_letter=0.065):
    return [(f" {word}", seconds_a_letter * (len(word) + 1), 0) for word in text.split()]


@given(
    st.lists(
        st.tuples(
            st.from_regex(r"\A( [a-z]{1,14}[,.]?| [0-9]{1,9}|界| x{60})\Z"),
            st.floats(0, 9),
            st.sampled_from([0, 0, 0.3, 4]),
        ),
        min_size=1,
        max_size=60,
    ),
    st.sampled_from([DEFAULTS, CueLimits(line_width=16, lines=1), CueLimits(lines=3, max_seconds=3)]),
)
def test_cues_hold_every_word_within_the_limits_and_never_overlap(timed, limits):
    cues = cues_of(segment_of(timed), limits=limits)
    lines = [line for cue in cues for line in cue.lines]
    assert "".join(lines).replace(" ", "") == "".join(text for text, _, _ in timed).replace(" ", "")
    assert max(map(len, lines)) <= limits.line_width and max(len(cue.lines) for cue in cues) <= limits.lines
    assert all(0 <= cue.start < cue.end <= cue.start + 1000 * limits.max_seconds for cue in cues)
    assert all(a.end <= b.start for a, b in pairwise(cues))


def test_cues_and_lines_break_at_punctuation():
    text = (
        "The train left the station late. Nobody on board seemed to mind it, because the sun was rising over the river."
    )
    assert [cue.lines for cue in cues_of(segment_of(spoken(text)))] == [
        ["The train left the station late."],
        ["Nobody on board seemed to mind it,", "because the sun was rising over the river."],
    ]


def test_a_fast_or_short_cue_is_held_into_the_pause_and_no_cue_spans_a_long_one():
    fast, short = cues_of(segment_of(spoken("thirty four letters and no more so", 0.03)), segment_of(spoken("no"), 4))
    assert (fast.start, fast.end, short.start, short.end) == (0, 2000, 4000, 4834)


def test_a_word_too_short_for_a_cue_joins_its_neighbour():
    assert len(cues_of(segment_of(spoken("Yes. I saw it go.")))) == 1


def test_channels_get_labelled_cues_of_their_own():
    cues = cues_of(segment_of(spoken("are you still there"), 0, 1), segment_of(spoken("yes"), 0.5, 2))
    assert [cue.lines for cue in cues] == [["[1] are you still there"], ["[2] yes"]]


LONG_TURN = "The train left the station late. Nobody on board seemed to mind it, because the sun was over the river."


def names_of(cues):
    return [cue.lines[0].partition(":")[0] if ":" in cue.lines[0] else None for cue in cues]


@pytest.mark.parametrize("keep_lines", [False, True])
def test_a_speaker_is_named_only_where_the_speaker_changes(keep_lines):
    texts = LONG_TURN.replace(". ", ".|").split("|") * 3
    segments = [segment_of(spoken(text), 8 * place) for place, text in enumerate(texts)]
    limits, speakers = CueLimits(keep_lines=keep_lines), ["Ann", "Ann", "Bo", "Bo", "Ann", "Ann"]
    assert names_of(cues_of(*map(spoken_by, segments, speakers), limits=limits)) == [
        "Ann",
        None,
        "Bo",
        None,
        "Ann",
        None,
    ]
    assert cues_of(*(spoken_by(each, "Ann") for each in segments), limits=limits)[0][2::2] == ([texts[0]], None)


def test_a_speaker_is_named_again_after_the_other_side_of_a_call_breaks_in():
    ann, bo = segment_of(spoken(f"{LONG_TURN} {LONG_TURN}"), 0, 1), segment_of(spoken("yes"), 4, 2)
    cues = cues_of(spoken_by(ann, "Ann"), spoken_by(bo, "Bo"))
    assert names_of(cues) == ["Ann", None, "Bo", "Ann", None] and max(len(cue.lines) for cue in cues) == 2


@pytest.mark.parametrize(
    "quantity",
    [
        "$7.7 billion",
        "4.6 %",
        "twenty five",
        "€ 10 000",
        "four point six per cent",
        "one hundred and five km",
        "3,5 Millionen Euro",
        "$7|.7| billion",
    ],
)
def test_no_line_or_cue_breaks_inside_a_number_or_before_its_unit(quantity):
    words = spoken(quantity) if "|" not in quantity else [(part, 0.2, 0) for part in f" {quantity}".split("|")]
    for before, lines in product(range(14), (1, 2)):
        segment = segment_of([*spoken("so " * before), *words, *spoken("in all of it")])
        cues = cues_of(segment, limits=CueLimits(line_width=24, lines=lines))
        assert any(quantity.replace("|", "") in line for cue in cues for line in cue.lines)
        assert all(len(cue.lines) <= lines and max(map(len, cue.lines)) <= 24 for cue in cues)


def test_a_number_gives_way_to_the_limits():
    digits = segment_of(spoken("two six eight four " * 10))
    assert {len(cue.words) for cue in cues_of(digits, limits=CueLimits(words=1))} == {1}
    assert max(len(line) for cue in cues_of(digits) for line in cue.lines) <= 42
