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


def played(samples, counts, **settings):
    batch = Batch(samples, *[torch.zeros(0)] * 3, counts, [], [1.0] * len(counts))
    return Augmenter(AugmentConfig(speeds=(1.0,), gain_db=0, **settings)).waveforms(batch).samples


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
