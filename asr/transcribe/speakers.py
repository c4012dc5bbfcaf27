"""Labels each word of a transcript with its speaker."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import groupby
from pathlib import Path

import numpy as np

from asr.audio.recording import Recording
from asr.backends.base import Backend
from asr.errors import AsrError, CannotLoad, UsageError
from asr.families.model_set import ModelSet
from asr.files import file_identity
from asr.speakers.assignment import assign_words
from asr.speakers.calls import Call, detect_call
from asr.speakers.changes import split_at_change
from asr.speakers.clustering import find_voices
from asr.speakers.download import locate_speaker_model
from asr.speakers.encoder import SpeakerEncoder
from asr.speakers.names import named
from asr.speakers.phrases import Embedded, cut_phrases, embed, phrase_batches
from asr.speakers.weights import load_speaker_encoder
from asr.transcribe.options import Options
from asr.transcribe.words import with_words
from asr.transcript import Segment, Transcript, Word, spoken_by

Tracks = Mapping[int | None, Sequence[Word]]  # each channel's words, or under None those of the mix


class SpeakerLabeller:
    """Serves one request."""

    def __init__(self, models: ModelSet, options: Options) -> None:
        self._backend, self._models, self._options = models.backend, models, options
        self._count = options.speakers if isinstance(options.speakers, int) else None
        self._loaded: SpeakerEncoder | AsrError | None = None
        if options.speaker_model is not None:
            self._encoder()

    def prepare(self, recording: Recording) -> Call | None:
        """Before it is decoded, so that weights which cannot be had cost no work. A call needs none."""
        if self._count == 1:
            return None
        call = None if self._options.separate_channels else detect_call(recording.unmixed_blocks())
        is_by_channel = call or (self._options.separate_channels and recording.channels() > 1)
        if not is_by_channel or (self._count or 0) > recording.channels():
            self._encoder()
        return call

    def label(self, transcript: Transcript, recording: Recording, call: Call | None) -> Transcript:
        tracks: dict[int | None, list[Word]] = {}
        for segment in transcript.segments:
            tracks.setdefault(segment.channel, []).extend(segment.words)
        voices = {channel: iter(each) for channel, each in self._voices(tracks, recording, call).items()}
        parts = [part for each in transcript.segments for part in _by_voice(each, voices[each.channel], self._models)]
        parts.sort(key=lambda part: part[1].start)
        labels = {voice: f"Speaker {number}" for number, voice in enumerate(dict(parts), start=1)}
        segments = [replace(spoken_by(each, labels[voice]), id=index) for index, (voice, each) in enumerate(parts)]
        warnings = [*transcript.warnings]
        if self._count and 0 < len(labels) < self._count:
            warnings.append(f"{recording.name}: only {len(labels)} of the {self._count} speakers could be told apart")
        return named(replace(transcript, segments=segments, warnings=warnings), self._options.speaker_names)

    def _voices(
        self, tracks: Tracks, recording: Recording, call: Call | None
    ) -> Mapping[int | None, Sequence[Hashable]]:
        if self._count == 1 or not tracks:
            return {channel: [0] * len(words) for channel, words in tracks.items()}
        sides = {
            channel: [channel or (call and call.louder_channel(word.start, word.end)) for word in words]
            for channel, words in tracks.items()
        }
        found = len({side for each in sides.values() for side in each})
        if found > 1 and self._count in (None, found):
            return sides
        embedded = {channel: self._embed(words, recording, channel) for channel, words in tracks.items()}
        vectors, _, seconds = zip(*(each for track in embedded.values() for each in track), strict=True)
        voices = find_voices(np.stack(vectors), np.array(seconds), self._count)
        return {channel: assign_words(words, embedded[channel], voices) for channel, words in tracks.items()}

    def _embed(self, words: Sequence[Word], recording: Recording, channel: int | None) -> list[Embedded]:
        phrases = [words[each.start : each.stop] for each in cut_phrases(words)]
        done: dict[int, Embedded] = {}
        for batches in phrase_batches(phrases, recording.blocks(channel)):
            results = self._backend.map(partial(embed, self._encoder()), batches)
            for batch, result in zip(batches, results, strict=True):
                done.update(zip(batch.places, result, strict=True))
        return [part for place, each in enumerate(phrases) for part in split_at_change(done[place], each)]

    def _encoder(self) -> SpeakerEncoder:
        if self._loaded is None:
            try:
                path = locate_speaker_model(self._options.speaker_model)
                self._loaded = _load(path, file_identity(path), self._backend)
            except AsrError as error:  # kept, so that each further recording does not wait for the network again
                self._loaded = error if isinstance(error, UsageError) else CannotLoad(str(error))
        if isinstance(self._loaded, AsrError):
            raise self._loaded
        return self._loaded


@lru_cache(maxsize=1)
def _load(path: Path, identity: Hashable, backend: Backend) -> SpeakerEncoder:
    encoder = load_speaker_encoder(path).to(backend.device)
    backend.prepare_convolutional(encoder.trunk())
    return encoder


def _by_voice(segment: Segment, voices: Iterator[Hashable], models: ModelSet) -> Iterator[tuple[Hashable, Segment]]:
    tokenizer = model.tokenizer if (model := models.loaded(segment.model)) else None
    for voice, group in groupby(zip(segment.words, voices, strict=False), lambda each: each[1]):
        words = [word for word, _ in group]
        yield voice, segment if len(words) == len(segment.words) else with_words(segment, words, tokenizer)
