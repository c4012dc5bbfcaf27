"""A transcript in the shapes that the page and OpenAI's clients expect."""

from collections.abc import Collection, Iterable, Sequence
from math import ceil, log
from string import ascii_uppercase
from typing import Any, NamedTuple

from asr.output.formats import bare_word, losses, render, word_fields
from asr.output.layout import Layout
from asr.output.paragraphs import ParagraphBreaks
from asr.text.languages import LANGUAGE_NAMES
from asr.transcript import Segment, Transcript, Word

# OpenAI's labels: A to Z, and then AA.
_SPEAKER_LETTERS = [first + second for first in ("", *"ABC") for second in ascii_uppercase]


def for_page(transcript: Transcript) -> dict[str, Any]:
    breaks = ParagraphBreaks()
    return {
        "language": transcript.language,
        "duration": transcript.duration,
        "segments": [page_segment(each, breaks) for each in transcript.segments],
        "warnings": transcript.warnings,
        "disagreements": [{"start": each.start, "text": str(each)} for each in transcript.disagreements],
    }


def page_segment(segment: Segment, breaks: ParagraphBreaks) -> dict[str, Any]:
    return {"language": segment.language, "words": page_words(segment.words, breaks)}


def page_words(words: Sequence[Word], breaks: ParagraphBreaks) -> list[dict[str, Any]]:
    return [
        word_fields(word)
        | ({"begins_paragraph": True} if breaks.begins(word) else {})
        | ({} if word._verbatim is None else {"verbatim": word._verbatim})
        for word in words
    ]


class OpenAiAnswer(NamedTuple):
    """What a request asks to be answered with."""

    task: str
    form: str
    granularities: Collection[str]
    with_logprobs: bool

    def whole(self, transcript: Transcript) -> str | dict[str, Any]:
        """Plain text, or a JSON body."""
        if self.form == "text":
            return f"{transcript.text}\n"
        if self.form in ("srt", "vtt"):
            return render(self.form, transcript, Layout()).decode()
        body: dict[str, Any] = {"text": transcript.text} | losses(transcript)
        if self.task == "transcribe":
            body["usage"] = {"type": "duration", "seconds": ceil(transcript.duration)}
        if self.form == "json":
            return body | (self._extras(transcript) if self.task == "transcribe" else {})
        body |= {"task": self.task, "duration": transcript.duration}
        if self.form == "diarized_json":
            return body | {"segments": [_diarized(each) for each in transcript.segments]}
        code = "en" if self.task == "translate" else transcript.language or ""
        body["language"] = LANGUAGE_NAMES.get(code, code).lower()
        if "segment" in self.granularities:
            own = ("words", "language", "channel", "speaker")
            rows = (vars(segment).items() for segment in transcript.segments)
            body["segments"] = [{"seek": 0} | {key: value for key, value in row if key not in own} for row in rows]
        if "word" in self.granularities:
            words = (word for segment in transcript.segments for word in segment.words)
            body["words"] = [{"word": bare_word(word.word), "start": word.start, "end": word.end} for word in words]
        return body

    def delta(self, segments: Sequence[Segment], is_first: bool) -> dict[str, Any]:
        text = "".join(each.text for each in segments)
        return {"type": "transcript.text.delta", "delta": text.lstrip() if is_first else text} | self._logprobs(
            segments
        )

    def last_events(self, transcript: Transcript) -> list[dict[str, Any]]:
        segments = [_diarized(each) for each in transcript.segments if self.form == "diarized_json"]
        done = {"type": "transcript.text.done", "text": transcript.text}
        return [*segments, done | self._extras(transcript) | losses(transcript)]

    def _extras(self, transcript: Transcript) -> dict[str, Any]:
        codes = dict.fromkeys(filter(None, [transcript.language, *(each.language for each in transcript.segments)]))
        return {"languages": [{"code": code} for code in codes]} | self._logprobs(transcript.segments)

    def _logprobs(self, segments: Sequence[Segment]) -> dict[str, Any]:
        words = (word for segment in segments for word in segment.words)
        return {"logprobs": word_logprobs(words)} if self.with_logprobs else {}


def word_logprobs(words: Iterable[Word]) -> list[dict[str, Any]]:
    """A word stands for a token, since words are what we score."""
    return [{"token": it.word, "bytes": [*it.word.encode()], "logprob": log(max(it.probability, 1e-4))} for it in words]


def _diarized(segment: Segment) -> dict[str, Any]:
    number = int((segment.speaker or "1").split()[-1])
    fields = {"id": f"seg_{segment.id}", "start": segment.start, "end": segment.end, "text": segment.text.strip()}
    return {"type": "transcript.text.segment", **fields, "speaker": _SPEAKER_LETTERS[number - 1]}
