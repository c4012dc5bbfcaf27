"""Tokenized clips, and their collation into padded batches."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.utils.rnn import pad_sequence

from asr.audio.recording import Packed
from asr.data.batch import Batch
from asr.data.clips import Clip
from asr.data.feature_cache import FeatureCache
from asr.data.sampler import Example
from asr.text.tokenizer import Tokenizer


@dataclass(frozen=True)
class AsrDataset:
    """Clips with their tokens."""

    clips: Sequence[Clip]
    tokens: Sequence[Sequence[int]]
    tokenizer: Tokenizer
    prefixes: Sequence[tuple[int, ...]] = ()  # if given, each clip's tokens between the start token and its text
    features: FeatureCache | None = None  # whose frames then take the place of the samples
    least_seconds: float = 0.0  # to which the model pads every clip

    def label_count(self, examples: Sequence[Example]) -> int:
        return sum(len(self._transcript(example)) + 1 for example in examples)

    def batch(self, examples: Sequence[Example], fetched: Mapping[int, Packed] = {}) -> Batch:
        """`fetched` has the audio files of some clips, which are then not read from their shards."""
        start, stop = self.tokenizer.start, self.tokenizer.stop
        audio = [
            np.concatenate([self._read(clip, it.speed, fetched.get(clip)) for clip in it.clips]) for it in examples
        ]
        counts = [len(each) for each in audio]
        if self.features:  # one sample short, where a centred filterbank would begin another frame
            counts = [frames * self.features.frame_samples - 1 for frames in counts]
        transcripts = list(map(self._transcript, examples))
        rows = [torch.tensor([start, *tokens, stop]) for tokens in transcripts]
        sequences = pad_sequence(rows, batch_first=True, padding_value=stop)
        return Batch(
            samples=pad_sequence([torch.from_numpy(samples) for samples in audio], batch_first=True),
            inputs=sequences[:, :-1].clone(),
            labels=sequences[:, 1:].clone(),
            label_lengths=torch.tensor([len(tokens) + 1 for tokens in transcripts]),
            sample_counts=counts,
            transcripts=transcripts,
            speeds=[example.speed for example in examples],
        )

    def _read(self, index: int, speed: float, file: Packed | None) -> NDArray[np.floating]:
        clip = self.clips[index]
        if self.features:
            return self.features.read(clip, speed)
        return (replace(clip, utterance=replace(clip.utterance, packed=file)) if file else clip).samples()

    def _transcript(self, example: Example) -> list[int]:
        prefix = self.prefixes[example.clips[0]] if self.prefixes else ()
        return [*prefix, *(token for clip in example.clips for token in self.tokens[clip])]
