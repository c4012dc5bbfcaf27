"""A transcript as the text of each output format. Imports no torch."""

import html
import json
import re
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import asdict

from asr.transcribe.transcript import Segment, Transcript

_LINE_CHARACTERS = 42


def as_txt(transcript: Transcript) -> str:
    return "".join(f"{_one_line(segment)}\n" for segment in transcript.segments)


def as_json(transcript: Transcript) -> str:
    segments = [asdict(segment) for segment in transcript.segments]
    content = {"text": transcript.text, "language": transcript.language, "segments": segments}
    return json.dumps(content, ensure_ascii=False) + "\n"


def as_tsv(transcript: Transcript) -> str:
    rows = (f"{round(s.start * 1000)}\t{round(s.end * 1000)}\t{_cell(_one_line(s))}\n" for s in transcript.segments)
    return "start\tend\ttext\n" + "".join(rows)


def as_srt(transcript: Transcript) -> str:
    def plain(line: str) -> str:
        # SubRip has no escapes. An invisible word joiner keeps a player from reading a tag or a timing line.
        return re.sub(r"<(?=[A-Za-z/])|\{(?=\\)|--(?=>)", "\\g<0>\u2060", line)

    return "".join(f"{number}\n{cue}" for number, cue in enumerate(_cues(transcript, ",", plain), start=1))


def as_vtt(transcript: Transcript) -> str:
    return "WEBVTT\n\n" + "".join(_cues(transcript, ".", lambda line: html.escape(line, quote=False)))


FORMATS: dict[str, Callable[[Transcript], str]] = {
    "txt": as_txt,
    "srt": as_srt,
    "vtt": as_vtt,
    "tsv": as_tsv,
    "json": as_json,
}


def timestamp(seconds: float, decimal_mark: str) -> str:
    whole, milliseconds = divmod(round(seconds * 1000), 1000)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{decimal_mark}{milliseconds:03}"


def _cues(transcript: Transcript, decimal_mark: str, escape: Callable[[str], str]) -> Iterator[str]:
    for segment in transcript.segments:
        lines = textwrap.wrap(_one_line(segment), _LINE_CHARACTERS, break_long_words=False, break_on_hyphens=False)
        times = f"{timestamp(segment.start, decimal_mark)} --> {timestamp(segment.end, decimal_mark)}"
        yield "\n".join([times, *map(escape, lines)]) + "\n\n"


def _one_line(segment: Segment) -> str:
    return " ".join(segment.text.split())


def _cell(text: str) -> str:
    """A spreadsheet runs a cell that begins like a formula, and reads on past the line after an opening quote."""
    return " " + text if text.startswith(("=", "+", "-", "@", '"')) else text
