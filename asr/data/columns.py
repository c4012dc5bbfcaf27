"""Which part of a recording a row stands for: its start, its length and its channel. Other columns are ignored."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from asr.audio.recording import Recording
from asr.data.utterance import BadRow
from asr.errors import AsrError

Row = Mapping[str, Any]  # by `column_key`

_ROLES = {
    **dict.fromkeys(("start", "begin", "beg", "offset", "onset", "tmin", "xmin"), "start"),
    **dict.fromkeys(("end", "stop", "finish", "tmax", "xmax"), "end"),
    **dict.fromkeys(("duration", "dur"), "duration"),
}
# Such as segment_start_time_ms, without its underscores. ELAN calls seconds ss.msec, and a clock hh:mm:ss.ms.
_TIME_COLUMN = re.compile(
    rf"(?:segment|seg|clip|utterance|utt|audio|time|t)?(?P<name>{'|'.join(_ROLES)})(?:time|timestamp|offset)?(?:in)?"
    r"(?:s|secs?|seconds|ssmsec|hhmmssms|(?P<milli>ms|msec|millis|milliseconds)|(?P<count>samples?|frames?))?"
)
_CHANNEL_COLUMN = re.compile(r"(audio_)?(ch|chan|channel|side)(_?(id|idx|index|no|nr|num|number|tag))?")
_CHANNEL_WORD = re.compile(r"[\s_-]*\b(channel|chan|side)[\s_-]*")
_SIDES = {"a": 1, "l": 1, "left": 1, "b": 2, "r": 2, "right": 2} | {f"ch{number}": number for number in range(1, 65)}
_CLOCK = re.compile(r"(?:(\d{1,4}):)?(\d{1,4}):([0-5]?\d(?:\.\d+)?)")


@lru_cache(maxsize=1024)
def column_key(name: str) -> str:
    """start_time_ms for "Start time (ms)" and "startTimeMs"."""
    return "_".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


@lru_cache(maxsize=1024)
def _time_column(key: str) -> re.Match[str] | None:
    return _TIME_COLUMN.fullmatch(key.replace("_", ""))


_channel_column = lru_cache(maxsize=1024)(_CHANNEL_COLUMN.fullmatch)


def excerpt(row: Row) -> tuple[float | None, float | None]:
    """Its start, which is None for the whole recording, and its length if that is stated."""
    times, keys, unread = dict[str, float](), dict[str, str](), dict[str, str]()
    for key, value in row.items():
        if not (name := _time_column(key)) or value is None or not (text := str(value).strip()):
            continue
        role, unit = _ROLES[name["name"]], 1e-3 if name["milli"] else 1.0
        if name["count"]:  # a row does not say how long a sample or a frame is
            unread[role] = key
            continue
        seconds = unit * (parse_seconds(re.sub(r"(?<=\d),(?=\d{3}\b)", "", text) if unit < 1 else text, key) or 0.0)
        role = "end" if key == "offset" and "onset" in row else role  # as phoneticians use the word
        if abs(times.setdefault(role, seconds) - seconds) > 0.011:
            raise BadRow(f"its {keys[role]} and its {key} disagree")
        keys[role] = key
    for role in unread.keys() - times.keys():
        if role != "duration" or times.keys() == {"start"}:
            raise BadRow(f"its {unread[role]} is not in seconds; give seconds as start and end")
    if times.get("duration") == 0:
        raise BadRow("its duration is 0")
    if "end" not in times:
        return times.get("start"), times.get("duration")
    start = times.get("start", max(0.0, times["end"] - times.get("duration", times["end"])))
    if times["end"] <= start:
        raise BadRow("does not end after it starts")
    return start, times["end"] - start


def is_selecting(key: str) -> bool:
    return bool(_time_column(key) or _channel_column(key))


def parse_seconds(value: Any, field: str) -> float | None:
    text = "" if value is None else str(value).strip().replace(",", ".")  # the decimal comma of many locales
    if not text:
        return None
    try:
        if clock := ":" in text and _CLOCK.fullmatch(text):
            seconds = sum(float(part) * 60**place for place, part in enumerate(reversed(clock.groups("0"))))
        else:
            seconds = float(text.removesuffix("s"))
    except ValueError:
        seconds = -1.0
    if not 0 <= seconds < 1e9:
        raise BadRow(f"its {field} must be a number of seconds, or a time such as 1:02.5, not {str(value)[:40]!r}")
    return seconds


def channel_name(row: Row) -> str:
    """Such as left for "Left channel"."""
    names = (str(value) for key, value in row.items() if _channel_column(key) and value is not None)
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
            if name not in _SIDES:
                raise BadRow(f"its channel must be left, right, A, B, ch1, ch2 and so on, not {name!r}")
            return _SIDES[name]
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
