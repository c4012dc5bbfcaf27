from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from asr.output.subtitles import CueLimits, make_cues
from asr.transcript import Segment, Transcript, Word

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
            st.from_regex(r"\A( [a-z]{1,14}[,.]?|界| x{60})\Z"), st.floats(0, 9), st.sampled_from([0, 0, 0.3, 4])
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
