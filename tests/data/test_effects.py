from dataclasses import replace

import numpy as np
import pytest
import soundfile
import torch
from torch.testing import assert_close

from asr.data.augment import Augmenter
from asr.data.augment_config import AugmentConfig
from asr.data.batch import Batch
from asr.data.warp import warped
from asr.errors import AsrError
from asr.families.native.features import NormalisedFilterbank


def tone(hertz, size=16000):
    return (torch.arange(size) * 2 * torch.pi * hertz / 16000).sin()


def played(samples, counts, progress=1.0, **settings):
    batch = Batch(samples, *[torch.zeros(0)] * 3, counts, [], [1.0] * len(counts))
    return Augmenter(AugmentConfig(speeds=(1.0,), gain_db=0, **settings)).waveforms(batch, progress).samples


def test_a_users_noise_is_added_at_the_ratio_and_the_padding_stays_silent(tmp_path):
    soundfile.write(tmp_path / "hum.flac", 0.01 * tone(2000, 800).numpy(), 8000)  # 1 kHz, and shorter than a clip
    soundfile.write(tmp_path / "silence.wav", np.zeros(800), 16000)
    clean = torch.stack([tone(400), 0.1 * tone(400) * (torch.arange(16000) < 4000)])
    added = played(clean, [16000, 4000], noise=1, noise_folders=(str(tmp_path),), noise_snr=(10, 10)) - clean
    assert_close(clean.square().sum(1) / added.square().sum(1), torch.tensor([10.0, 10.0]), rtol=1e-3, atol=0)
    assert torch.fft.rfft(added[0]).abs().argmax() == 1000 and not added[1, 4000:].any()


def test_generated_noise_goes_to_its_share_of_the_clips_and_differs_for_each():
    clean = tone(400, 4000).repeat(200, 1)
    added = played(clean, [4000] * 200, noise=0.3) - clean
    noisy = added[added.any(1)]
    ratios = 10 * (clean[0].square().sum() / noisy.square().sum(1)).log10()
    assert 40 < len(noisy) < 80 and ratios.min() > 4.99 and 10 < ratios.median() < 20
    assert len(torch.fft.rfft(noisy).abs().argmax(1).unique()) > len(noisy) / 2


def test_a_users_room_adds_its_echo_and_delays_no_word(tmp_path):
    response = np.zeros(4000)
    response[[900, 1700]] = 0.4, 0.3
    soundfile.write(tmp_path / "room.wav", response, 16000, "FLOAT")
    click = torch.zeros(2, 3000).index_fill(1, torch.tensor([100]), 1.0)
    expected = torch.zeros(2, 3000)
    expected[0, 100], expected[0, 900], expected[1, 100] = 0.8, 0.6, 1.0
    assert_close(played(click, [3000, 500], reverb=1, reverb_folders=(str(tmp_path),)), expected, atol=1e-4, rtol=0)


def test_generated_rooms_die_away():
    heard = played(torch.zeros(20, 16000).index_fill(1, torch.tensor([0]), 1.0), [16000] * 20, reverb=1)
    direct, early, late = (part.square().sum(1) for part in heard.tensor_split([1, 4000], 1))
    assert (direct > 0.45).all() and (early > 0.02).all() and (late < early / 20).all()


@pytest.mark.parametrize(("name", "cause"), [("gone", "no such folder"), ("", "holds no audio files")])
def test_a_folder_without_sounds_is_refused(tmp_path, name, cause):
    with pytest.raises(AsrError, match=cause):
        Augmenter(AugmentConfig(noise=1, noise_folders=(str(tmp_path / name),)))


@pytest.mark.parametrize("hertz", [500, 3000])
def test_warping_moves_a_tone_to_where_a_higher_or_lower_one_lies(hertz):
    def features(*tones):
        return NormalisedFilterbank(80)(torch.stack([tone(each) for each in tones]), torch.tensor([16000] * 3))[0]

    plain = features(hertz, hertz, hertz)
    moved = warped(plain, torch.tensor([1 / 1.2, 1, 1.2]))
    expected = features(hertz / 1.2, hertz, hertz * 1.2)[..., 50].argmax(1)
    assert (moved[..., 50].argmax(1) - expected).abs().max() <= 1 < expected.diff().min()
    assert_close(moved[1], plain[1], atol=1e-3, rtol=0)


def test_noise_waits_for_its_start():
    clean = tone(400)[None]
    early, late = (played(clean, [16000], progress, noise=1, noise_start=0.5) for progress in (0.49, 0.5))
    assert_close(early, clean)
    assert (late - clean).std() > 0.02


def test_masks_and_warping_grow_over_the_ramp():
    features, frames = torch.randn(400, 80, 300), torch.full([400], 300)
    augmenter = Augmenter(AugmentConfig(ramp=0.4))
    masked = [(augmenter.features(features, frames, at)[0] != features).float().mean() for at in (0, 0.2, 0.4, 1)]
    assert masked[0] == 0 and 0.4 < masked[1] / masked[2] < 0.7 and 0.9 < masked[3] / masked[2] < 1.1
    assert_close(
        Augmenter(AugmentConfig(ramp=0.4, warp=1.2)).features(features, frames, 0)[0], features, atol=1e-3, rtol=0
    )


def test_token_masks_hide_inputs_but_never_the_start_or_a_label():
    tokens = torch.full([100, 50], 7)
    batch = replace(Batch(*[torch.zeros(0)] * 4, [], [], []), inputs=tokens, labels=tokens.clone())
    masked = Augmenter(AugmentConfig(token_masks=0.2)).tokens(batch, 0)
    assert 0.17 < (masked.inputs == 0).float().mean() < 0.23
    assert masked.inputs[:, 0].all() and masked.labels.all() and batch.inputs.all()


def test_centred_features_depend_on_neither_the_microphones_colour_nor_the_padding():
    noise = 0.1 * torch.randn(16000)
    duller = torch.lerp(noise, noise.roll(1), 0.4)
    samples, lengths = (
        torch.stack([noise, duller, noise * (torch.arange(16000) < 8000)]),
        torch.tensor([16000, 16000, 8000]),
    )
    plain, centred = (NormalisedFilterbank(80, is_centred)(samples, lengths)[0] for is_centred in (False, True))
    assert (centred[0] - centred[1]).abs().mean() < (plain[0] - plain[1]).abs().mean() / 10
    alone = NormalisedFilterbank(80, True)(noise[None, :8000], lengths[2:])[0][0]
    assert_close(centred[2], torch.nn.functional.pad(alone, (0, 50)), atol=1e-3, rtol=0)
