import librosa
import pytest
import torch
from torch.testing import assert_close
from transformers.audio_utils import spectrogram, window_function

from asr.audio.filterbank import mel_filters
from asr.families.native.features import NormalisedFilterbank
from asr.families.whisper.features import WhisperFilterbank
from tests.support import sample_audio


@pytest.mark.parametrize("bins", [80, 128])
def test_the_filters_are_librosas(bins):
    assert_close(mel_filters(bins), torch.from_numpy(librosa.filters.mel(sr=16000, n_fft=400, n_mels=bins)))


def test_features_are_a_log_mel_spectrogram_normalised_by_the_training_set():
    audio, filterbank = torch.from_numpy(sample_audio()[5000:50000]), NormalisedFilterbank(80)
    # librosa's own spectrogram is in a module that compiles for half a minute when it is first imported.
    filters = librosa.filters.mel(sr=16000, n_fft=400, n_mels=80).T
    theirs = spectrogram(
        audio.numpy(), window_function(400), 400, 160, power=2, pad_mode="constant", mel_filters=filters, mel_floor=0
    )
    expected = (torch.from_numpy(theirs).float() + 1e-9).log()
    filterbank.fit([audio])
    features, frames = filterbank(audio[None], torch.tensor([len(audio)]))
    assert frames.item() == expected.shape[1]
    assert_close(features[0], (expected - expected.mean(1, True)) / expected.std(1, False, True), atol=1e-3, rtol=0)


def test_a_loud_clip_does_not_raise_the_floor_of_a_quiet_one():
    audio, filterbank, lengths = torch.from_numpy(sample_audio()), WhisperFilterbank(80, 3000), torch.tensor([9, 9])
    assert_close(
        filterbank(torch.stack([audio / 100, audio]), lengths)[0][:1], filterbank(audio[None] / 100, lengths)[0]
    )
