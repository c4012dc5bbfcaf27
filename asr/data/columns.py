"""Which part of a recording a row stands for: its start, its length and its channel."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from asr.audio.recording import Recording
from asr.data.utterance import BadRow
from asr.errors import AsrError

Row = Mapping[str, Any]  # by `column_key`

_CHANNEL_COLUMN = re.compile(r"(audio_)?(ch|chan|channel|side)(_?(id|idx|index|no|nr|num|number|tag))?")
_CHANNEL_WORD = re.compile(r"[\s_-]*\b(channel|chan|side)[\s_-]*")
_SIDES = {"a": 1, "l": 1, "left": 1, "b": 2, "r": 2, "right": 2} | {f"ch{number}": number for number in range(1, 65)}
_SIDE_LIKE = r"^.$|^ch.?\d|left|right|agent|caller|callee|customer|client|operator|local|remote|^(in|out)(bound)?$"
_ROLES = {
    **dict.fromkeys(("start", "starts", "begin", "beg", "offset", "onset", "from", "tmin", "xmin"), "start"),
    **dict.fromkeys(("end", "ends", "stop", "finish", "to", "tmax", "xmax"), "end"),
    **dict.fromkeys(("anfang", "beginn", "inicio", "début", "debut"), "start"),
    **dict.fromkeys(("ende", "fin", "ending"), "end"),
    **dict.fromkeys(("duration", "dur", "length", "len"), "duration"),
}
_TIME_COLUMN = re.compile(
    rf"(?:(?:seg|segment|clip|utt|utterance|audio|time|t)_?)?({'|'.join(_ROLES)})(?:_?(?:time|timestamp|offset))?"
    r"(?:_in)?(?:_?(?:s|sec|secs|seconds|(?:hh_mm_)?ss_m(?:s|sec)|(ms|msec|millis|milliseconds)))?"
)
_SELECTING = re.compile(
    r"(^|_)(start|begin|end|stop|offset|onset|timecode|tc)(_|$)|^(from|to)_(sample|frame)s?$"
    r"|^(time_)?(in|out)(_point|_time)?$|^(t[012]|time|times|timestamps?|range|span|interval)$"
)
_TIME = r"\d{1,8}(:\d+){0,3}([.,]\d+)? ?s?"
_TIME_ALONE, _SPAN = re.compile(_TIME), re.compile(rf"[\[(]?{_TIME} ?([;–-]|, |-->|to) ?({_TIME}|None)[\])]?")
_WHOLE_CLIP_SLACK = 0.1  # seconds, for a rounded duration and a lossy codec's padding
_CLOCK = re.compile(r"(?:(\d{1,4}):)?(\d{1,4}):([0-5]?\d(?:\.\d+)?)")


@lru_cache(maxsize=1024)
def column_key(name: str) -> str:
    """start_time_ms for "Start time (ms)" and "startTimeMs"."""
    return "_".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def excerpt(row: Row) -> tuple[float | None, float | None]:
    """Its start, which is None for the whole recording, and its length if that is stated."""
    times, keys = dict[str, float](), dict[str, str]()
    for key, value in row.items():
        (role, scale), text = _meaning(key), str(value).strip()
        # "From" and "to" may hold people, and "length" may count anything.
        is_loose = key in ("from", "to", "length", "len", "dur") and not _TIME_ALONE.fullmatch(text)
        value = re.sub(r"(?<=\d),(?=\d{3}\b)", "", text) if scale < 1 and value is not None else value  # thousands
        if role in (None, "unknown") or is_loose or (seconds := parse_seconds(value, key)) is None:
            continue
        role = "end" if key == "offset" and "onset" in row else role  # as phoneticians use the word
        if abs(times.setdefault(role, seconds * scale) - seconds * scale) > 0.011 and role != "duration":
            raise BadRow(f"its {keys[role]} and its {key} disagree")
        times[role] = seconds if key == "duration" else times[role]
        keys[role] = key
    start = times.get("start")
    if start is None and "end" in times and 0 < times.get("duration", 0) <= times["end"]:
        start = times["end"] - times["duration"]
    if "end" not in times:
        for key in (key for key in row if start is not None and "duration" not in times and key.startswith("dur")):
            if _TIME_ALONE.fullmatch(str(row[key]).strip()):
                raise BadRow(f"its {key} is in no known unit; give seconds as its end or its duration")
        if times.get("duration") == 0:
            raise BadRow("its duration is 0")
        return start, times.get("duration") if start is not None or keys.get("duration") not in (
            "length",
            "len",
        ) else None
    if times["end"] <= (start or 0.0):
        raise BadRow("does not end after it starts")
    return start or 0.0, times["end"] - (start or 0.0)


def check_unread_columns(row: Row, audio: str, seconds: float | None) -> None:
    """Refuses a column that may select a part of the audio in a way that is not understood.

    A row whose `seconds` are all of its audio selects no part. Such a column then says where the clip was cut from.
    """
    key = next((key for key, value in row.items() if _may_select(key, value)), None)
    if key is None:
        return
    try:
        is_whole = seconds is not None and abs(Recording(audio).seconds() - seconds) <= _WHOLE_CLIP_SLACK
    except AsrError as error:
        raise BadRow(str(error)) from error
    if not is_whole:
        raise BadRow(f"its {key} may select a part of the recording; give seconds as start and end, or rename it")


def _may_select(key: str, value: Any) -> bool:
    is_suspect = _meaning(key)[0] == "unknown"
    if not (is_suspect or key in ("segment", "clip", "part")):
        return False
    if isinstance(value, dict):
        return any(_meaning(column_key(inner))[0] for inner in value)
    text = str(value).strip()
    is_date = key.startswith("timestamp") and text.isdecimal() and int(text[:9]) > 86400
    return bool(_SPAN.fullmatch(text) or (is_suspect and _TIME_ALONE.fullmatch(text) and not is_date))


def is_selecting(key: str) -> bool:
    return _meaning(key)[0] is not None or bool(_CHANNEL_COLUMN.fullmatch(key))


@lru_cache(maxsize=1024)
def _meaning(key: str) -> tuple[str | None, float]:
    """A column's role, and the seconds in its unit."""
    if match := _TIME_COLUMN.fullmatch(key):
        return _ROLES[match[1]], 0.001 if match[2] else 1.0
    return "unknown" if _SELECTING.search(key) else None, 1.0


def parse_seconds(value: Any, field: str) -> float | None:
    text = "" if value is None else str(value).strip().replace(",", ".")  # the decimal comma of many locales
    if not text:
        return None
    try:
        parts = clock.groups("0") if (clock := _CLOCK.fullmatch(text)) else [text.removesuffix("s")]
        seconds = sum(float(part) * 60**place for place, part in enumerate(reversed(parts)))
    except ValueError:
        seconds = -1.0
    if not 0 <= seconds < 1e9:
        raise BadRow(f"its {field} must be a number of seconds, or a time such as 1:02.5, not {str(value)[:40]!r}")
    return seconds


def channel_name(row: Row) -> str:
    """Such as left for "Left channel"."""
    names = (str(value) for key, value in row.items() if value is not None and _CHANNEL_COLUMN.fullmatch(key))
    return _CHANNEL_WORD.sub("", next(names, "").strip().lower()).removesuffix(".0")


class Channels:
    """Corpora count channels from 0 or from 1, so a number is read in the light of all the others."""

    def __init__(self, names: Iterable[str]) -> None:
        self._numbers = {int(name) for name in names if _is_number(name)}
        self._counts: dict[str, int] = {}

    def of(self, name: str, audio: str) -> int | None:
        """Counted from 1. A recording of one channel is the side that was meant, already taken out."""
        if not name or (count := self._count(audio)) == 1:
            return None
        if not _is_number(name):
            if name in _SIDES or not re.search(_SIDE_LIKE, name):  # or else a broadcaster, or the kind of line
                return _SIDES.get(name)
            raise BadRow(f"its channel must be left, right, A, B, ch1, ch2 and so on, not {name!r}")
        if 0 not in self._numbers and max(self._numbers) < count:
            raise BadRow(f"its channel {name} may be counted from 0 or from 1; write left or right, or ch1, ch2")
        if (channel := int(name) + (0 in self._numbers)) > count:
            raise BadRow(f"its audio has {count} channels, and so no channel {name}")
        return channel

    def _count(self, audio: str) -> int:
        if audio not in self._counts:
            try:
                self._counts[audio] = Recording(audio).channels()
            except AsrError as error:
                raise BadRow(str(error)) from error
        return self._counts[audio]


def _is_number(name: str) -> bool:
    return name.isdecimal() and len(name) < 5
