"""Published weights on real speech, with the kernels and the shortcuts that a user gets."""

import numpy as np
import pytest

import asr
from asr.backends.cpu.autotune import choose_kernels
from asr.data.corpus import read_corpus
from asr.text.error_rates import Errors, count_errors
from asr.text.normalise import normalise_english
from tests.support import SAMPLE_TEXT, sample_audio

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("default_path")]


@pytest.fixture(scope="module")
def hard_speech(real_data):
    """Half of dev-other, as recordings of three utterances each: their samples and their text."""
    utterances = read_corpus(real_data / "librispeech/dev-other", [])
    groups = [utterances[first : first + 3] for first in range(0, len(utterances), 6)]
    return [
        (np.concatenate([each.recording().read() for each in group]), " ".join(each.text for each in group))
        for group in groups
    ]


def word_error_rate(recognizer, speech, least_words, **options):
    transcripts = recognizer.transcribe_many([(samples, 16000) for samples, _ in speech], **options)
    texts = ((text, transcript.text) for (_, text), transcript in zip(speech, transcripts, strict=True))
    counts = [count_errors(*map(normalise_english, pair)) for pair in texts]
    total = sum(counts, Errors())
    print(f"WER {total.wer:.2%} in {total.words} words")
    assert total.words >= least_words
    return 100 * total.wer


def test_base_makes_about_as_few_errors_as_on_the_exact_path(hard_speech):
    default, exact = asr.load("base", device="cpu"), asr.load("base", device="cpu", precision="fp32")
    exact._model.prunes_beam = False
    found = word_error_rate(default, hard_speech, 1200, language="en")
    # With AVX2 they make 8.2% and 7.6%. Other rounding changes a few words either way, and 1.5 points are 19 words.
    assert found < 11 and found < word_error_rate(exact, hard_speech, 1200, language="en", full_window=True) + 1.5


def test_parakeet_is_accurate_and_its_second_start_maps_the_same_weights(hard_speech, real_data, users_cache):
    asr.load("parakeet", device="cpu")
    packed = {path: path.stat().st_ino for path in users_cache.rglob("weights-*.bin")}
    recognizer = asr.load("parakeet", device="cpu")
    assert packed or choose_kernels("auto").linear == "fp32"  # which is used just as it is stored
    assert packed == {path: path.stat().st_ino for path in users_cache.rglob("weights-*.bin")}
    assert word_error_rate(recognizer, hard_speech[::2], 500) < 5.5
    assert recognizer.transcribe(real_data / "fleurs/fleurs-de-000.ogg").language == "de"


def test_with_no_options_hard_clips_come_out_right(real_data):
    expected = {
        "inputs/noisy/rumble.flac": "watched as sharp as watching can go",
        "inputs/noisy/engine.flac": "implacable to his last breath",
        "an4/train/cen7-fash-b.flac": "2684418",
        "an4/train/an121-fjdn-b.flac": "help",
        "inputs/noisy/german-bad-line.flac": "auf hongkong sollten sie die",
    }
    transcripts = asr.load(device="cpu").transcribe_many([real_data / name for name in expected])
    for text, transcript in zip(expected.values(), transcripts, strict=True):
        assert text in transcript.text.lower() and not transcript.warnings
    assert [each.language for each in transcripts] == ["en"] * 4 + ["de"]


def test_the_default_stream_is_right_from_its_first_word_and_close_to_the_file(hard_speech):
    def streamed(samples):
        stream = recognizer.stream(realtime=False)
        for first in range(0, len(samples), 1600):
            stream.feed(samples[first : first + 1600])
        stream.finish()
        return stream.transcript

    recognizer = asr.load(device="cpu")
    sample = streamed(sample_audio())
    assert sample.text == SAMPLE_TEXT and sample.segments[0].model == "parakeet"
    pairs = ((text, streamed(samples).text) for samples, text in hard_speech[::8])
    total = sum((count_errors(*map(normalise_english, pair)) for pair in pairs), Errors())
    assert total.words > 150 and total.wer < 0.07
