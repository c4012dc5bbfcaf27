"""Reads a text that is to be aligned: its spoken words, with their lines, cues and speakers."""

import html
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

from asr.errors import UsageError, cause
from asr.text.normalise import fold, scoring_words

MAX_CHARACTERS = 10_000_000  # about 200 hours of speech
_PROBE_LINES, _PROBE_CHARACTERS = 200, 10_000  # a subtitle file shows its format within so many
_BEFORE_OPENING = re.compile(r"(?<=[，。、；：！？」』）”])(?=[「『（《“])")
_TIME = r"\d{1,3}(?: ?: ?\d{1,2}){1,3}(?:[.,] ?\d{1,6})?"
# An arrow as it is mistyped, or SubViewer's comma. Only a cue's settings may follow.
_ARROWED = rf"(?:\d+\s+)?-?{_TIME}\s*(?:[-–—= ]{{1,4}}(?:>+|&gt;)|→)\s*{_TIME}(?:\s.*)?"
_TIMING_LINE = re.compile(rf"{_ARROWED}|(?:\d+\s+)?{_TIME}\s*[-–—,]+\s*{_TIME}")
_BROKEN_TIMING = re.compile(rf"\W?{_TIME}.*->|\W?\d+:\d+:\d+\W\d+\W+\d+:\d+:\d")
# As in lyrics, and in what transcribers print.
_STAMP = re.compile(
    rf"^(?:\s*\[{_TIME}(?: *-+>? *{_TIME})?\])+|<{_TIME}>|^\[(?:a[lru]|ti|by|re|ve|length|offset):.*\]$"
)
_BARE_STAMP, _NAME_AND_STAMP = (
    re.compile(rf"^\(?{_TIME}\)?(?:\s+|$)"),
    re.compile(rf"^(\S.{{0,40}}?)(?:  +|\t){_TIME}$"),
)
_TAG = re.compile(r"(?i)<r[pt]>[^<>]*|</?(?:[a-z]|\d+:\d)[^<>]*>|\{(?:\\|y:|/?[biu](?=\}))[^{}]*\}|\u2060")
_VOICE = re.compile(r"(?i)<v(?:\.[\w.-]+)?\s+([^<>]+)>")
_LABEL = re.compile(
    r"\s*(?:>>|-)?\s*[\[*]{0,2}([^\W\d][\w\s.,'’-]{0,39}?)[\]*]{0,2}(?:\s*[(\[][^()\[\]]{1,30}[)\]])?(?::\*{0,2}(?:\s|$)|：)"
)
_NUMBERED = re.compile(r"(?i)(speaker|spk|s)[\s_-]?(\d+|[a-z]\b)")
_OTHER_FORMATS = re.compile(r"(?is)\s*((;[^\n]*\n\s*)*\[script info\]|<sami>|\{\d+\}\{\d+\}|(<[?!][^>]*>\s*)*<tt\b)")
# Round brackets often hold speech, so the audio decides about those.
_BRACKETED = r"(?:\[[^\[\]]{0,300}\]|【[^【】]{0,300}】|\{[^{}]{0,300}\})"
_NOTE = re.compile(rf"(?m)^{_BRACKETED}(?!:)|(?<=.)(?: ?{_BRACKETED}(?!\w)|{_BRACKETED})")  # "[Ann]:" is a label
_DECORATION = re.compile(r"(?m)[♩♪♫♬🎵🎶]|>>+|^#+ |(?<![\w*])[*_]+(?=[^\s*_])|(?<=[^\s*_])[*_]+(?![\w*])")
_BREAKING_TAG = re.compile(r"(?i)<br ?/?>|</(?:p|div|li|h\d)>")
_DIRECTION_MARKS = "\u200e\u200f\u202a\u202b\u202c"


class Written(NamedTuple):
    text: str  # a word with its leading space, if it has one; or a whole line
    line: int
    cue: int = 0  # the first line of its cue, or in plain text its own
    speaker: str | None = None


def written_words(text: str, only_speech: bool = False) -> list[Written]:
    """Split as a transcript is. Of subtitles, only the cues' text counts. `only_speech` drops notes and markup."""
    if len(text) > MAX_CHARACTERS:
        raise UsageError(f"the text is over the limit of {MAX_CHARACTERS:,} characters")
    found = list(_spoken_lines(text.replace("\ufeff", "")))
    lines = _with_speakers([line for line in (_without_notes(found) if only_speech else found) if line.text.strip()])
    words = [line._replace(text=word) for line in lines for word in split_line(line.text)]
    if not words:
        raise UsageError("the text has no words")
    return words


def split_line(line: str) -> list[str]:
    """At spaces, and at each character of a script without them. Punctuation is no word of its own."""
    words = list[str]()
    for spaced in line.split():
        units = (part for whole in scoring_words(spaced) for part in _BEFORE_OPENING.split(whole))
        for position, unit in enumerate(units):
            is_punctuation = not fold(unit) and unicodedata.category(unit[0]) not in ("Ps", "Pi")
            if words and (is_punctuation or not fold(words[-1])):
                words[-1] += unit if position else f" {unit}"
            else:
                words.append(unit if position else f" {unit}")
    return words


def _spoken_lines(text: str) -> Iterator[Written]:
    if _OTHER_FORMATS.match(text[:_PROBE_CHARACTERS]):
        return _library_cues(text)
    lines = [line.strip().strip(_DIRECTION_MARKS).strip() for line in re.split(r"\r\r?\n|[\r\n]", text)]
    probed = [line for line in lines[:_PROBE_LINES] if line]
    timed = [place for place, line in enumerate(probed) if _TIMING_LINE.fullmatch(line)]
    # A letter may have "10:30-11:00" on a line of its own.
    is_habit = len(timed) > 2 or (timed and not "".join(probed[: timed[0]]).strip("0123456789"))
    if is_habit or any(re.fullmatch(_ARROWED, line) for line in probed) or "".join(probed[:1]).startswith("WEBVTT"):
        return _without_rolling(_cue_lines(lines))
    for pattern, replacement in ((_BARE_STAMP, ""), (_NAME_AND_STAMP, r"\1:")):
        if (count := sum(bool(pattern.match(line)) for line in probed)) > 1 and 5 * count >= len(probed):
            lines = [pattern.sub(replacement, line) for line in lines]
    return (Written(_STAMP.sub("", line), number, number) for number, line in enumerate(lines, start=1))


def _without_notes(lines: Sequence[Written]) -> Iterator[Written]:
    """Such as [Music] and <b>. A note may run over several lines."""
    texts = (_TAG.sub("", _BREAKING_TAG.sub(" ", html.unescape(line.text))) for line in lines)
    whole = _DECORATION.sub("", "\n".join(" ".join(text.split()) for text in texts))
    spoken = _NOTE.sub(lambda note: "\n" * note[0].count("\n"), re.sub(r"(?m)^ +", "", whole))
    return (line._replace(text=text) for line, text in zip(lines, spoken.split("\n"), strict=False))


def _library_cues(text: str) -> Iterator[Written]:
    """ASS, SAMI, MicroDVD and TTML. Their cues' numbers stand for lines."""
    import pysubs2

    try:
        events = [each for each in pysubs2.SSAFile.from_string(text, fps=25) if each.is_text]
    except Exception as error:  # each of its parsers has exceptions of its own
        raise UsageError(f"these subtitles cannot be read ({cause(error)}); save them as SRT") from error
    for number, each in enumerate(sorted(events), start=1):
        yield Written(each.plaintext, number, number, each.name or None)


def _cue_lines(lines: Sequence[str]) -> Iterator[Written]:
    """SRT and VTT. pysubs2 would drop cues whose times lack milliseconds, speak VTT's notes, and lose line numbers."""
    filled = [(number, line) for number, line in enumerate(lines, start=1) if line]
    is_vtt, cue, voice, is_note = bool(filled) and filled[0][1].startswith("WEBVTT"), 0, None, False
    for place, ((number, line), (after, following)) in enumerate(pairwise([*filled, (0, "")])):
        begins_block = number == 1 or not lines[number - 2]
        is_note = is_vtt and bool(re.match(r"(NOTE|STYLE|REGION)(\s|$)", line)) if begins_block else is_note
        is_text = number - 1 == cue and after > number + 1  # a cue that is only a number, as in a countdown
        is_empty = filled[max(0, place - 1)][0] == cue and not line.isdecimal()  # the cue has had no text yet
        is_name = (line.isdecimal() and not is_text) or (is_vtt and begins_block and after == number + 1)
        if _TIMING_LINE.fullmatch(line):
            cue, voice, is_note = number, None, False
        elif is_note or (is_name and not (is_empty and " " in line) and _TIMING_LINE.fullmatch(following)):
            continue
        elif _BROKEN_TIMING.match(line):
            raise UsageError(f"line {number} looks like a cue's times, but they cannot be read: {line[:60]}")
        elif cue:
            for part in re.split(r"(?i)(?=<v[ .])", re.sub(r"(?i)<br ?/?>|\\[Nh]", " ", line)):
                voice = html.unescape(match[1]).strip() if (match := _VOICE.match(part)) else voice
                yield Written(html.unescape(_TAG.sub("", part)), number, cue, voice)


def _without_rolling(lines: Iterator[Written]) -> Iterator[Written]:
    """Automatic captions begin most cues with the last lines of the cue before. A song repeats a few cues at most."""
    cues = [list(group) for _, group in groupby((each for each in lines if each.text.strip()), lambda each: each.cue)]
    texts = [[each.text.split() for each in cue] for cue in cues]
    repeated = [
        next((size for size in range(min(len(cue), len(before), 4), 0, -1) if cue[:size] == before[-size:]), 0)
        for before, cue in zip([[], *texts], texts, strict=False)
    ]
    rolls = sum(0 < size < len(cue) for size, cue in zip(repeated, cues, strict=True))
    is_rolling = rolls > 0 and 2 * sum(map(bool, repeated)) >= len(cues)
    if is_rolling:
        return (line for cue, size in zip(cues, repeated, strict=True) for line in cue[size:])
    # Others show a cue again for each word that it gains, or that is underlined in turn.
    words = [[word for line in text for word in line] for text in texts]
    shown = [len(before) * (cue[: len(before)] == before) for before, cue in zip([[], *words], words, strict=False)]
    if sum(map(bool, shown)) < max(3, len(cues) / 2):
        return (line for cue in cues for line in cue)
    return (cue[0]._replace(text=" ".join(text[size:])) for cue, text, size in zip(cues, words, shown, strict=True))


def _with_speakers(lines: Sequence[Written]) -> Iterator[Written]:
    """A label holds until the next. A book's "Note:" or "Chapter One:" is speech, so labels must be a habit."""
    matches = [_LABEL.match(line.text) for line in lines]
    uses = Counter(match[1].casefold() for match in matches if match)
    is_dialogue = 2 * uses.total() > len(lines) and uses.total() > len(uses)  # then any short label is a name
    labels = [match if match and _is_name(match[1], is_dialogue) else None for match in matches]
    counts = Counter(match[1].casefold() for match in labels if match)
    share, recurs = counts.total() / max(len(lines), 1), counts.total() > len(counts)
    is_opened = any(labels[:5]) and len(counts) > 1
    is_habit = (share >= 0.5 and counts.total() > 1) or (recurs and (share >= 0.2 or is_opened))
    if not (is_habit or any(map(_NUMBERED.fullmatch, counts))):
        yield from lines
        return
    spellings, speaker = dict[str, str](), None
    for line, match in zip(lines, labels, strict=True):
        speaker = (
            spellings.setdefault(match[1].casefold(), " ".join(match[1].split())) if match else line.speaker or speaker
        )
        yield line._replace(text=line.text[match.end() if match else 0 :], speaker=speaker)


def _is_name(label: str, is_expected: bool) -> bool:
    if len(words := label.split()) <= 2 and is_expected:
        return True
    is_capitalised = not (words[0][0].islower() or words[-1][0].islower()) and len(words) <= 4
    return bool(_NUMBERED.fullmatch(label)) or (is_capitalised and (label.lower() != label or len(label) <= 12))
