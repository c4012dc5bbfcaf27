"""A transcript in the shapes that the page and OpenAI's clients expect."""

from collections.abc import Collection
from dataclasses import asdict
from math import ceil
from pathlib import PureWindowsPath
from typing import Any

from asr.output.formats import FORMATS, Layout, bare_word
from asr.text.languages import LANGUAGE_NAMES
from asr.transcribe.transcript import Transcript


def for_page(transcript: Transcript, name: str) -> dict[str, Any]:
    """With the text of every format, so that the server keeps nothing for a later download."""
    return {
        "language": transcript.language,
        "duration": transcript.duration,
        "segments": [{"language": s.language, "words": [*map(vars, s.words)]} for s in transcript.segments],
        "warnings": transcript.warnings,
        "disagreements": [{"start": each.start, "text": str(each)} for each in transcript.disagreements],
        "files": {form: write(transcript, Layout(PureWindowsPath(name).stem)) for form, write in FORMATS.items()},
    }


def for_openai(transcript: Transcript, task: str, form: str, granularities: Collection[str]) -> str | dict[str, Any]:
    """Plain text, or a JSON body."""
    if form == "text":
        return f"{transcript.text}\n"
    if form in ("srt", "vtt"):
        return FORMATS[form](transcript, Layout())
    body: dict[str, Any] = {"text": transcript.text}
    if task == "transcribe":
        body["usage"] = {"type": "duration", "seconds": ceil(transcript.duration)}
    if form != "verbose_json":
        return body
    code = "en" if task == "translate" else transcript.language or ""
    body |= {"task": task, "language": LANGUAGE_NAMES.get(code, code).lower(), "duration": transcript.duration}
    if "segment" in granularities:
        own = ("words", "language", "channel")
        rows = (asdict(segment).items() for segment in transcript.segments)
        body["segments"] = [{"seek": 0} | {key: value for key, value in row if key not in own} for row in rows]
    if "word" in granularities:
        words = (word for segment in transcript.segments for word in segment.words)
        body["words"] = [{"word": bare_word(word.word), "start": word.start, "end": word.end} for word in words]
    return body
