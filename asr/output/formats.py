"""A transcript as each output format. Imports no torch."""

import html
import json
import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from itertools import pairwise
from typing import Any

from asr.output.documents import as_html, as_md
from asr.output.layout import Layout
from asr.output.subtitles import Cue, make_cues
from asr.output.word_document import as_docx
from asr.speakers.turns import speaker_turns
from asr.transcript import Segment, Transcript, Word, spoken_by

_CONTROL = re.compile(r"(?!\s)[\x00-\x1f\x7f-\x9f]")  # but for white space, which each format deals with


def as_txt(transcript: Transcript, layout: Layout) -> str:
    return "".join(f"{one_line(segment)}\n" for segment in transcript.segments)


def as_json(transcript: Transcript, layout: Layout) -> str:
    """Whisper's shape. Our own keys appear only where they say something."""

    def fields(segment: Segment) -> dict[str, Any]:
        is_included = {"words": layout.with_words or has_speakers, "language": is_mixed}
        row = vars(segment) | {"words": list(map(word_fields, segment.words))}
        return {key: value for key, value in row.items() if is_included.get(key, value is not None)}

    is_mixed = any(segment.language not in (None, transcript.language) for segment in transcript.segments)
    has_speakers = bool(transcript.speakers)
    content: dict[str, Any] = {
        "text": transcript.text,
        "language": transcript.language,
        "segments": [*map(fields, transcript.segments)],
    }
    if has_speakers:
        content["duration"] = transcript.duration
    if transcript.disagreements:
        content["disagreements"] = list(map(asdict, transcript.disagreements))
    if transcript.alternatives:
        content["alternatives"] = list(map(asdict, transcript.alternatives))
    return json.dumps(content | losses(transcript), ensure_ascii=False) + "\n"


def losses(transcript: Transcript) -> dict[str, Any]:
    """What is missing from it, if anything."""
    content = {"warnings": transcript.warnings, "gaps": list(map(asdict, transcript.gaps))}
    return {key: value for key, value in content.items() if value}


def word_fields(word: Word) -> dict[str, Any]:
    return {key: value for key, value in vars(word).items() if value is not None and key != "_verbatim"}


def as_tsv(transcript: Transcript, layout: Layout) -> str:
    has_speakers = bool(transcript.speakers)
    rows = [["start", "end", *["speaker"] * has_speakers, "text"]]
    for each in transcript.segments:
        texts = (each.speaker or "", each.text) if has_speakers else (one_line(each),)
        rows.append([str(round(each.start * 1000)), str(round(each.end * 1000)), *map(cell, texts)])
    return "".join("\t".join(row) + "\n" for row in rows)


def as_rttm(transcript: Transcript, layout: Layout) -> str:
    name = _field(layout.name)
    return "".join(
        f"SPEAKER {name} 1 {start:.3f} {end - start:.3f} <NA> <NA> {_field(speaker)} <NA> <NA>\n"
        for start, end, speaker in speaker_turns(transcript)
    )


def as_ctm(transcript: Transcript, layout: Layout) -> str:
    """NIST's: a row for each word, without its punctuation, by channel and then by time."""
    name = _field(layout.name)
    rows = [(segment.channel or 1, word) for segment in transcript.segments for word in segment.words]
    return "".join(
        f"{name} {channel} {word.start:.3f} {word.end - word.start:.3f} {bare_word(word.word)} {word.probability:.3f}\n"
        for channel, word in sorted(rows, key=lambda row: (row[0], row[1].start))
    )


def as_srt(transcript: Transcript, layout: Layout) -> str:
    def plain(line: str) -> str:
        # SubRip has no escapes. An invisible word joiner keeps a player from reading a tag or a timing line.
        return re.sub(r"<(?=[A-Za-z/])|\{(?=\\)|--(?=>)", "\\g<0>\u2060", line)

    return "".join(f"{number}\n{cue}" for number, cue in enumerate(_cues(transcript, layout, ",", plain), start=1))


def as_vtt(transcript: Transcript, layout: Layout) -> str:
    return "WEBVTT\n\n" + "".join(_cues(transcript, layout, ".", lambda line: html.escape(line, quote=False), True))


FORMATS: dict[str, Callable[[Transcript, Layout], str]] = {
    "txt": as_txt,
    "srt": as_srt,
    "vtt": as_vtt,
    "tsv": as_tsv,
    "json": as_json,
    "ctm": as_ctm,
}
FURTHER_FORMATS: dict[str, Callable[[Transcript, Layout], str | bytes]] = {  # that "all" does not stand for
    "rttm": as_rttm,
    "docx": as_docx,
    "md": as_md,
    "html": as_html,
}


def render(name: str, transcript: Transcript, layout: Layout) -> bytes:
    transcript = replace(transcript, segments=list(map(_printable, transcript.segments)))
    layout = replace(layout, name=_CONTROL.sub("", layout.name))
    content = (FORMATS.get(name) or FURTHER_FORMATS[name])(transcript, layout)
    return content if isinstance(content, bytes) else content.encode(errors="replace")


def _printable(segment: Segment) -> Segment:
    """Before any escaping, since a control character may stand inside what is markup without it."""
    if not _CONTROL.search(f"{segment.speaker}{segment.text}"):
        return segment
    words = [replace(word, word=text) for word in segment.words if (text := _CONTROL.sub("", word.word)).strip()]
    speaker = segment.speaker and _CONTROL.sub("", segment.speaker)
    return spoken_by(replace(segment, text=_CONTROL.sub("", segment.text), words=words), speaker)


def timestamp(seconds: float, decimal_mark: str = ".") -> str:
    whole, milliseconds = divmod(round(seconds * 1000), 1000)
    return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02}{decimal_mark}{milliseconds:03}"


def one_line(segment: Segment) -> str:
    label = f"{segment.speaker}: " if segment.speaker else "" if segment.channel is None else f"[{segment.channel}] "
    return label + " ".join(segment.text.split())


def _cues(
    transcript: Transcript, layout: Layout, decimal_mark: str, escape: Callable[[str], str], has_voices: bool = False
) -> Iterator[str]:
    for cue in make_cues(transcript, layout.cue_limits, not has_voices, layout.paragraph_starts):
        voice = f"<v {escape(cue.speaker)}>" if has_voices and cue.speaker else ""
        for start, end, text in (
            _highlighted(cue, escape) if layout.highlight_words else [(*cue[:2], escape("\n".join(cue.lines)))]
        ):
            times = " --> ".join(timestamp(time / 1000, decimal_mark) for time in (start, end))
            yield f"{times}\n{voice}{text}\n\n"


def _highlighted(cue: Cue, escape: Callable[[str], str]) -> Iterator[tuple[int, int, str]]:
    """The cue once for each of its words, which is underlined until the next begins."""
    text, last = "\n".join(cue.lines), None
    starts = [cue.start, *(min(max(round(word.start * 1000), cue.start), cue.end) for word in cue.words[1:]), cue.end]
    spans = []
    for word in reversed(cue.words):  # from the end, since a name may stand before them
        last = text.rindex(word.word.strip(), 0, last)
        spans.append((last, last + len(word.word.strip())))
    for (first, stop), (start, end) in zip(reversed(spans), pairwise(starts), strict=True):
        if end > start:
            yield start, end, f"{escape(text[:first])}<u>{escape(text[first:stop])}</u>{escape(text[stop:])}"


def _field(text: str) -> str:
    """In NIST's formats a space would start another, and semicolons a comment."""
    return re.sub(r"\s|^;", "_", text)


def bare_word(word: str) -> str:
    marks = "".join(c for c in word if unicodedata.category(c)[0] in "PZ" and c not in "%#&@")
    return "_".join((word.strip(marks) or word).split())


def cell(text: str) -> str:
    """A spreadsheet runs a cell that begins like a formula, and reads on past the line after an opening quote."""
    text = " ".join(text.split())
    return " " + text if text.startswith(("=", "+", "-", "@", '"')) else text
