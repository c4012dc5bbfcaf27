from itertools import islice

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from asr.data.augment import Augmenter
from asr.data.augment_config import AugmentConfig
from asr.data.clips import Clip
from asr.data.dataset import AsrDataset
from asr.data.sampler import BucketingSampler, Example
from asr.families.native.tokenizer import PieceTokenizer


@given(st.lists(st.floats(0.1, 30), min_size=1, max_size=60), st.floats(1, 200), st.floats(0, 1))
def test_an_epoch_has_every_clip_once_within_the_limits(seconds, limit, join):
    batches = BucketingSampler(seconds, limit, 0, (0.9, 1.1), join).epoch(3)
    assert sorted(clip for batch in batches for example in batch for clip in example.clips) == list(range(len(seconds)))
    assert all(len(batch) == 1 or len(batch) * max(example.seconds for example in batch) <= limit for batch in batches)
    assert max(example.seconds for batch in batches for example in batch) <= max(seconds) / 0.9


def test_the_series_can_be_entered_at_any_step_and_epochs_differ():
    sampler = BucketingSampler([1 + index / 7 for index in range(40)], 15, seed=1)
    assert list(islice(sampler.batches(17), 20)) == list(islice(sampler.batches(0), 37))[17:]
    assert sampler.epoch(0) != sampler.epoch(1)


@pytest.fixture
def tones():
    tone = (torch.arange(16000) * 2 * torch.pi * 400 / 16000).sin().half().numpy()
    return AsrDataset(
        [Clip(None, 1.0, tone), Clip(None, 0.5, tone[:8000])], [[5, 6], []], PieceTokenizer.train(["abc"], 9)
    )


def test_there_is_one_start_token_and_the_stop_token_is_a_label_though_it_is_also_the_padding(tones):
    examples = [Example((0, 0), 1, 2), Example((1,), 1, 0.5)]
    batch = tones.batch(examples)
    assert batch.inputs.tolist() == [[2, 5, 6, 5, 6], [2, 3, 3, 3, 3]]
    assert batch.labels[batch.is_label].tolist() == [5, 6, 5, 6, 3, 3]
    assert batch.label_count == tones.label_count(examples) == 6 and batch.sample_counts == [32000, 8000]


def test_speed_changes_length_and_pitch_and_leaves_padding_silent(tones):
    batch = tones.batch([Example((0,), 0.9, 0), Example((0,), 1.1, 0), Example((1,), 1.0, 0)])
    played = Augmenter(AugmentConfig()).waveforms(batch)
    assert played.sample_counts == [17778, 14546, 8000]
    assert torch.fft.rfft(played.samples[:, :8000]).abs().argmax(1).tolist() == [180, 220, 200]
    assert not played.samples[1, 14546:].any()


def test_each_example_gets_masks_of_its_own():
    masked = Augmenter(AugmentConfig()).features(torch.ones(8, 80, 500), torch.full((8,), 500))[0] == 0
    assert len(masked.all(1).unique(dim=0)) == len(masked.all(2).unique(dim=0)) == 8
    assert 0.1 < masked.float().mean() < 0.6


def test_tempo_hurries_the_features_and_leaves_the_padding_as_it_was():
    features = torch.arange(300.0).clamp(max=200).expand(2, 80, -1)
    hurried, frames = Augmenter(AugmentConfig(tempo=2)).features(features, torch.tensor([200, 200]))
    assert 100 <= frames[0] < 200 and hurried[..., frames[0] - 1].max() == pytest.approx(200, abs=4)
    assert (hurried[..., -1] == 200).all()
