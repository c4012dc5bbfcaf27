"""A transcript as it stands on the page, after its corrections, and the files that are made of it."""

import csv
import io
import json
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, pairwise
from typing import IO, NamedTuple

import numpy as np
import soundfile

from asr.audio import SAMPLE_RATE
from asr.audio.recording import Recording
from asr.errors import UsageError
from asr.output.formats import cell
from asr.output.saved import transcript_from
from asr.transcribe.words import scored_segment, sentences
from asr.transcript import Segment, Transcript, Word, spoken_by

_MARGIN_SECONDS = 0.25  # around a clip's words, whose edges are no more exact
_NOTE_WORD_SECONDS = 0.4
_CLIP_SECONDS = 0.5, 30.0  # a shorter one is mostly its neighbours, and a recipe takes no longer one


class Corrected(NamedTuple):
    transcript: Transcript
    paragraph_starts: Sequence[int]  # segments


def read_corrected(text: str) -> Corrected:
    """From our json format, with a paragraph in the place of each segment."""
    try:
        content = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError("the transcript is not valid JSON") from error
    whole = transcript_from(content if isinstance(content, dict) else {}, "the request")
    segments, starts = list[Segment](), []
    for paragraph in whole.segments:
        starts.append(len(segments))
        for first, last in sentences(paragraph.words):
            segment = replace(scored_segment(len(segments), paragraph.words[first:last]), language=paragraph.language)
            segments.append(spoken_by(replace(segment, channel=paragraph.channel), paragraph.speaker))
    return Corrected(replace(whole, segments=segments), starts)


def with_note(transcript: Transcript, note: str) -> Transcript:
    """In brackets after its last word, where a reader of any format meets it."""
    start, texts = max((each.end for each in transcript.segments), default=0.0), f"[{note}]".split()
    times = [round(start + _NOTE_WORD_SECONDS * place, 3) for place in range(len(texts) + 1)]
    words = [Word(f" {text}", *span, 1.0) for text, span in zip(texts, pairwise(times), strict=True)]
    segments = [*transcript.segments, scored_segment(len(transcript.segments), words)]
    return replace(transcript, segments=segments, duration=max(transcript.duration, times[-1]))


def training_data(transcript: Transcript, recording: Recording, stem: str) -> IO[bytes]:
    """A zip of a clip for each sentence, and their sheet. It has no name on disk."""
    file, sheet, count = tempfile.TemporaryFile(), io.StringIO(), 0  # noqa: SIM115
    rows = csv.writer(sheet)
    rows.writerow(["file_name", "text"])
    with zipfile.ZipFile(file, "w") as archive:
        channels = dict.fromkeys(each.channel for each in transcript.segments)
        clips = chain.from_iterable(_clips(transcript, recording, channel) for channel in channels)
        for count, (text, samples) in enumerate(clips, start=1):
            soundfile.write(clip := io.BytesIO(), samples.clip(-1, 1), SAMPLE_RATE, format="FLAC")
            archive.writestr(name := f"clips/{stem}-{count:05}.flac", clip.getvalue())
            rows.writerow([name, cell(text)])
        archive.writestr("metadata.csv", sheet.getvalue().encode("utf-8-sig", errors="replace"))
    if not count:
        file.close()
        raise UsageError("the transcript has no sentence that is long enough to train on")
    file.seek(0)
    return file


def _clips(transcript: Transcript, recording: Recording, channel: int | None) -> Iterator[tuple[str, np.ndarray]]:
    """In one pass over the recording. Neighbours part in the middle of the pause between them."""
    segments = [each for each in transcript.segments if each.channel == channel]
    edges = [0.0, *((before.end + after.start) / 2 for before, after in pairwise(segments)), 1e9]
    blocks, held, offset = recording.blocks(channel), np.zeros(0, np.float32), 0
    for segment, (earliest, latest) in zip(segments, pairwise(edges), strict=False):
        start, end = max(earliest, segment.start - _MARGIN_SECONDS), min(latest, segment.end + _MARGIN_SECONDS)
        first, last = max(offset, round(start * SAMPLE_RATE)), round(end * SAMPLE_RATE)
        if not _CLIP_SECONDS[0] <= (last - first) / SAMPLE_RATE <= _CLIP_SECONDS[1]:
            continue
        while offset + len(held) < last and (block := next(blocks, None)) is not None:
            dropped = min(first - offset, len(held))
            held, offset = np.concatenate([held[dropped:], block]), offset + dropped
        if len(samples := held[first - offset : last - offset]) >= _CLIP_SECONDS[0] * SAMPLE_RATE:
            yield segment.text, samples
