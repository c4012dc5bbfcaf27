"""A transcript as the text of each output format. Imports no torch."""

import html
import json
import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from typing import Any

from asr.output.subtitles import CueLimits, make_cues
from asr.transcribe.transcript import Segment, Transcript


@dataclass(frozen=True)
class Layout:
    name: str = "audio"  # of the recording, for the rows of a ctm
    with_words: bool = True  # in json
    cue_limits: CueLimits = CueLimits()


def as_txt(transcript: Transcript, layout: Layout) -> str:
    return "".join(f"{_one_line(segment)}\n" for segment in transcript.segments)


def as_json(transcript: Transcript, layout: Layout) -> str:
    """Whisper's shape. Our own keys appear only where they say something."""

    def fields(segment: Segment) -> dict[str, Any]:
        is_included = {"words": layout.with_words, "language": is_mixed, "channel": segment.channel is not None}
        return {key: value for key, value in asdict(segment).items() if is_included.get(key, True)}

    is_mixed = any(segment.language not in (None, transcript.language) for segment in transcript.segments)
    content = {
        "text": transcript.text,
        "language": transcript.language,
        "segments": [*map(fields, transcript.segments)],
    }
    if transcript.disagreements:
        content["disagreements"] = list(map(asdict, transcript.disagreements))
    if transcript.alternatives:
        content["alternatives"] = list(map(asdict, transcript.alternatives))
    return json.dumps(content, ensure_ascii=False) + "\n"


def as_tsv(transcript: Transcript, layout: Layout) -> str:
    rows = (f"{round(s.start * 1000)}\t{round(s.end * 1000)}\t{_cell(_one_line(s))}\n" for s in transcript.segments)
    return "start\tend\ttext\n" + "".join(rows)


def as_ctm(transcript: Transcript, layout: Layout) -> str:
    """NIST's: a row for each word, without its punctuation, by channel and then by time."""
    name = re.sub(r"\s|^;", "_", layout.name)  # a space would start a field, and semicolons a comment
    return "".join(
        f"{name} {segment.channel or 1} {word.start:.3f} {word.end - word.start:.3f} {bare_word(word.word)} "
        f"{word.probability:.3f}\n"
        for segment in sorted(transcript.segments, key=lambda segment: segment.channel or 1)
        for word in segment.words
    )


def as_srt(transcript: Transcript, layout: Layout) -> str:
    def plain(line: str) -> str:
        # SubRip has no escapes. An invisible word joiner keeps a player from reading a tag or a timing line.
        return re.sub(r"<(?=[A-Za-z/])|\{(?=\\)|--(?=>)", "\\g<0>\u2060", line)

    return "".join(f"{number}\n{cue}" for number, cue in enumerate(_cues(transcript, layout, ",", plain), start=1))


def as_vtt(transcript: Transcript, layout: Layout) -> str:
    return "WEBVTT\n\n" + "".join(_cues(transcript, layout, ".", lambda line: html.escape(line, quote=False)))


FORMATS: dict[str, Callable[[Transcript, Layout], str]] = {
    "txt": as_txt,
    "srt": as_srt,
    "vtt": as_vtt,
    "tsv": as_tsv,
    "json": as_json,
    "ctm": as_ctm,
}


def timestamp(seconds: float, decimal_mark: str = ".") -> str:
    whole, milliseconds = divmod(round(seconds * 1000), 1000)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{decimal_mark}{milliseconds:03}"


def _cues(transcript: Transcript, layout: Layout, decimal_mark: str, escape: Callable[[str], str]) -> Iterator[str]:
    for start, end, lines in make_cues(transcript, layout.cue_limits):
        times = f"{timestamp(start / 1000, decimal_mark)} --> {timestamp(end / 1000, decimal_mark)}"
        yield "\n".join([times, *map(escape, lines)]) + "\n\n"


def _one_line(segment: Segment) -> str:
    return ("" if segment.channel is None else f"[{segment.channel}] ") + " ".join(segment.text.split())


def bare_word(word: str) -> str:
    marks = "".join(c for c in word if unicodedata.category(c)[0] in "PZ" and c not in "%#&@")
    return "_".join((word.strip(marks) or word).split())


def _cell(text: str) -> str:
    """A spreadsheet runs a cell that begins like a formula, and reads on past the line after an opening quote."""
    return " " + text if text.startswith(("=", "+", "-", "@", '"')) else text
