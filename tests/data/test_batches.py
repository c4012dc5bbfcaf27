import math
from itertools import islice

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from asr.data.augment import Augmenter
from asr.data.augment_config import AugmentConfig
from asr.data.buckets import Buckets
from asr.data.clips import Clip
from asr.data.dataset import AsrDataset
from asr.data.resampler import Resampler
from asr.data.sampler import BucketingSampler, Example, split_evenly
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


@given(st.lists(st.floats(0.1, 30), max_size=60), st.floats(1, 200))
def test_passes_are_equal_and_within_the_limit(seconds, limit):
    examples = [Example((index,), 1, length) for index, length in enumerate(seconds)]
    passes = split_evenly(examples, limit)
    assert [example for each in passes for example in each] == examples
    assert all(len(each) == 1 or len(each) * max(seconds) <= limit * (1 + 1e-9) for each in passes)
    assert all(0 <= max(map(len, passes)) - len(each) <= 1 for each in passes)


@given(st.floats(1, 1000), st.integers(1, 500), st.integers(1, 120 * 16000), st.integers(1, 2049))
def test_a_bucket_holds_its_pass_with_little_to_spare(pass_seconds, rows, samples, tokens):
    bucket = Buckets(pass_seconds).fitting(rows, samples, tokens)
    assert rows <= bucket.rows <= 1.42 * (rows + 1) and samples <= bucket.samples <= 1.17 * samples + 5120
    assert tokens <= bucket.tokens and (bucket.samples // 160 + 1) % 32 == bucket.tokens % 8 == 0
    assert rows > 1 or bucket.rows == 1  # or halving could not get down to one clip


def test_a_pass_counts_the_padding_that_the_model_adds():
    examples = [Example((index,), 1.0, 4.0) for index in range(12)]
    assert [len(split_evenly(examples, 60, least)) for least in (0, 30)] == [1, 6]


@pytest.mark.parametrize("speed", [0.9, 0.97, 1.1])
def test_speed_perturbation_plays_a_tone_at_that_speed(tones, speed):
    batch = tones.batch([Example((0,), speed, 0)])
    (played,) = Augmenter(AugmentConfig(speeds=(speed,), gain_db=0)).waveforms(batch).samples
    expected = (torch.arange(math.ceil(16000 / speed)) * speed * 2 * torch.pi * 400 / 16000).sin()
    torch.testing.assert_close(played[20:-20], expected[20:-20], atol=2e-3, rtol=0)


def test_speeding_up_filters_out_what_would_be_aliased():
    def level(hertz):
        return float(Resampler(130, 100)((torch.arange(16000) * 2 * torch.pi * hertz / 16000).sin()[None]).std())

    assert level(4000) == pytest.approx(0.5**0.5, rel=0.01) and level(7800) < 0.02
