"""One long recording to clips on disk, with a record of it so that an interrupted run goes on."""

import json
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import soundfile

from asr.align_text.aligner import Alignment, Mismatch, align
from asr.audio import SAMPLE_RATE, Samples
from asr.audio.recording import Recording
from asr.data.long_recordings import LongRecording
from asr.errors import AsrError, UsageError
from asr.families.model_set import ModelSet
from asr.files import file_identity, read_json, read_text, replacing, write_text
from asr.prepare.cutting import Cut, Cutter, LeftOut
from asr.text.scripts import written_words
from asr.transcribe.options import Options
from asr.transcribe.schedule import Progress, Schedule

_VERSION = 2
CLIPS = "clips"
_MIN_PROBABILITY = 0.5  # of a word that a model labelled; one that it doubts is left out, as a mismatch is
_EXCERPT_SECONDS, _CONTEXT_SECONDS = 30.0, 1.0  # of a part that was left out, to be heard in the report


@dataclass(frozen=True)
class Prepared:
    name: str
    seconds: float
    labeller: str | None  # the model that wrote its text, if it came with none
    cuts: list[Cut]
    left_out: list[LeftOut]
    warnings: list[str]

    @property
    def kept_seconds(self) -> float:
        return sum(cut.end - cut.start for cut in self.cuts)

    def clip(self, index: int) -> str:
        """From the corpus's folder."""
        return f"{CLIPS}/{self.name}/{index + 1:05}.flac"

    def excerpt(self, index: int) -> str:
        return f"{CLIPS}/{self.name}/left-out-{index + 1:05}.flac"


class Preparer:
    def __init__(self, source: LongRecording, out: Path, model_name: str, options: Options) -> None:
        self.source, self._out, self._model_name, self._options = source, out, model_name, options
        self._record = out / CLIPS / source.name / "record.json"

    def earlier(self) -> Prepared | None:
        """What a run with the same files and settings made."""
        record = read_json(self._record) if self._record.exists() else {}
        if record.pop("made_from", None) != self._made_from():
            return None
        record["cuts"] = [Cut(*each) for each in record["cuts"]]
        record["left_out"] = [LeftOut(*each) for each in record["left_out"]]
        return Prepared(**record)

    def prepare(self, models: ModelSet, on_progress: Progress) -> Prepared:
        recording, made_from = Recording(self.source.audio), self._made_from()
        alignment = self._aligned(models, recording, on_progress)
        transcript, labeller = alignment.transcript, None if self.source.text else self._model_name
        prepared = Prepared(
            self.source.name, transcript.duration, labeller, *Cutter(alignment).cut(), recording.warnings
        )
        spans = [(cut.start, cut.end, prepared.clip(index)) for index, cut in enumerate(prepared.cuts)]
        for index, part in enumerate(prepared.left_out):
            start = max(0.0, part.start - _CONTEXT_SECONDS)
            spans.append((start, min(part.end + _CONTEXT_SECONDS, start + _EXCERPT_SECONDS), prepared.excerpt(index)))
        shutil.rmtree(self._record.parent, ignore_errors=True)  # clips that were cut from an earlier text
        spans.sort()
        for (*_, name), samples in zip(spans, excerpts(recording, [span[:2] for span in spans]), strict=True):
            with replacing(self._out / name) as scratch, scratch.open("wb") as file:
                soundfile.write(file, samples / np.abs(samples).max(initial=1), SAMPLE_RATE, format="FLAC")
        write_text(self._record, json.dumps({"made_from": made_from, **asdict(prepared)}, ensure_ascii=False))
        return prepared

    def _made_from(self) -> str:
        files = [file_identity(path) for path in (self.source.audio, self.source.text) if path]
        return repr((_VERSION, files, self._model_name, self._options))

    def _aligned(self, models: ModelSet, recording: Recording, on_progress: Progress) -> Alignment:
        if self.source.text:
            try:
                written = written_words(read_text(self.source.text), only_speech=True)
            except UsageError as error:
                raise AsrError(f"{self.source.text}: {error}") from error
            return align(models, self._options, recording, written, on_progress)
        (transcript,) = Schedule(models, replace(self._options, verbatim=True), on_progress).transcribe([recording])
        if isinstance(transcript, AsrError):
            raise transcript
        words = [word for segment in transcript.segments for word in segment.words]
        doubts = [
            Mismatch(range(index, index + 1), None, f'the model is unsure of "{word.word.strip()}"')
            for index, word in enumerate(words)
            if word.probability < _MIN_PROBABILITY
        ]
        return Alignment(transcript, words, [True] * len(words), doubts)


def excerpts(recording: Recording, spans: Sequence[tuple[float, float]]) -> Iterator[Samples]:
    """In one pass, with the clock that the alignment had. The spans are in order of their starts, and may overlap."""
    blocks, held, offset = recording.blocks(), np.zeros(0, np.float32), 0
    for start, end in spans:
        first, last = round(start * SAMPLE_RATE), round(end * SAMPLE_RATE)
        while True:
            passed = min(first - offset, len(held))
            held, offset = held[passed:], offset + passed
            if offset + len(held) >= last or (block := next(blocks, None)) is None:
                break
            held = np.concatenate([held, block])
        yield held[: max(0, last - first)]
