from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import asr
from asr.backends.base import BatchLimits
from asr.search.scorers import Scorer
from tests.support import CLEAN_TEXT, SAMPLE, SAMPLE_TEXT, assert_well_timed, sample_audio, word_errors, words_of


def test_the_sample_comes_back_as_two_timed_sentences(tiny):
    transcript = tiny.transcribe(SAMPLE)
    assert word_errors(SAMPLE_TEXT, transcript.text) == 0 and transcript.language == "en"
    times = [time for segment in transcript.segments for time in (segment.start, segment.end)]
    assert times == pytest.approx([0.25, 3.3, 3.9, 8.2], abs=0.25)
    assert_well_timed(transcript)


def test_paths_files_and_samples_agree_alone_in_a_batch_and_across_threads(tiny):
    audio = sample_audio()
    with SAMPLE.open("rb") as file:
        batch = tiny.transcribe_many([str(SAMPLE), (audio[:24000], 16000), file, (audio, 16000)])
    with ThreadPoolExecutor(2) as pool:
        whole, short = pool.map(lambda samples: tiny.transcribe(samples, 16000).text, [audio, audio[:24000]])
    assert [transcript.text for transcript in batch] == [whole, short, whole, whole]


def test_long_audio_keeps_its_order_across_pools(tiny, monkeypatch):
    monkeypatch.setattr(tiny._model.backend, "batch_limits", lambda *_: BatchLimits(seconds=24, windows=56))
    audio, gap = sample_audio(), np.zeros(16000 * 5, np.float32)
    long = np.concatenate([audio[:56000], gap, audio, gap, audio[56000:], gap, audio, gap, audio[:56000]])
    first, second = tiny.transcribe_many([(long, 16000), SAMPLE], language="en")
    sentences = SAMPLE_TEXT.replace(". ", ".|").split("|")
    assert word_errors(" ".join(sentences[index] for index in (0, 0, 1, 1, 0, 1, 0)), first.text) <= 2
    assert [segment.id for segment in first.segments] == list(range(7)) and word_errors(SAMPLE_TEXT, second.text) == 0
    assert_well_timed(first)


def test_a_bad_input_raises_or_takes_its_place(tiny, tmp_path):
    with pytest.raises(asr.AsrError, match=r"gone\.wav"):
        tiny.transcribe_many([tmp_path / "gone.wav", SAMPLE])
    error, transcript = tiny.transcribe_many([tmp_path / "gone.wav", SAMPLE], return_errors=True)
    assert isinstance(error, asr.AsrError) and isinstance(transcript, asr.Transcript) and transcript.text


@pytest.mark.parametrize(
    "samples", [np.zeros(0), np.ones(7), np.zeros(16000 * 40), np.random.default_rng(0).normal(0, 0.1, 80000)]
)
def test_no_speech_gives_an_empty_transcript(tiny, samples):
    assert tiny.transcribe(samples, 16000).segments == []


@pytest.mark.parametrize("change", [lambda x: x / 300, lambda x: x * 40, lambda x: x / 2 + 0.4])
def test_level_and_offset_change_no_words(tiny, change):
    assert word_errors(SAMPLE_TEXT, tiny.transcribe(change(sample_audio()), 16000).text) == 0


def test_sampling_is_seeded(tiny):
    first, second = (tiny.transcribe(SAMPLE, temperature=0.7) for _ in range(2))
    assert first == second and first.segments[0].temperature == 0.7


@pytest.mark.parametrize(
    ("name", "repeats", "onset"),
    [
        ("telephone-ulaw.wav", 1, 0.2),
        ("cancelling-channels.flac", 1, 0.2),
        ("audio-starts-at-4s.mkv", 1, 4.2),
        ("starts-at-35s.opus", 1, 35.2),
        ("twice-with-2s-gap.mka", 2, 8.5),
        ("index-at-end-4-times.m4a", 4, 19.0),
    ],
)
def test_awkward_files_give_the_same_words_on_the_containers_clock(tiny, real_data, name, repeats, onset):
    transcript = tiny.transcribe(real_data / "inputs" / name, language="en")
    assert word_errors(" ".join([CLEAN_TEXT] * repeats), transcript.text) <= 2 * repeats and not transcript.warnings
    assert transcript.segments[-1].start == pytest.approx(onset, abs=0.25)
    assert_well_timed(transcript)


@pytest.mark.slow
def test_each_file_gets_its_own_language_and_can_be_translated(tiny, real_data):
    paths = [real_data / "fleurs" / f"fleurs-{code}-001.ogg" for code in ("de", "es")]
    assert [transcript.language for transcript in tiny.transcribe_many([*paths, SAMPLE])] == ["de", "es", "en"]
    for transcript in tiny.transcribe_many(paths, task="translate"):
        assert {"the", "of", "and", "to", "is"} & set(transcript.text.lower().split())


def test_a_hotword_mends_a_name(tiny, real_data):
    clip = real_data / "librispeech/dev-clean/1673/143396/1673-143396-0000.flac"
    assert "Nazarenes" not in tiny.transcribe(clip).text
    (word,) = (w for w in words_of(tiny.transcribe(clip, hotwords=["nazarenes", "Zanzibar"])) if "Nazarenes" in w.word)
    assert word.probability < 0.9  # the model's own, without the bonus


def test_a_batch_that_does_not_fit_in_memory_is_split(tiny, monkeypatch):
    encode, capacity = tiny._model.encode, 1

    def limited(windows, *rest):
        if len(windows) > capacity:
            torch.empty(2**60, dtype=torch.uint8)
        return encode(windows, *rest)

    monkeypatch.setattr(tiny._model, "encode", limited)
    assert [word_errors(SAMPLE_TEXT, each.text) for each in tiny.transcribe_many([SAMPLE] * 3)] == [0, 0, 0]
    capacity = 0
    failed, silent = tiny.transcribe_many([SAMPLE, (torch.zeros(16000), 16000)], return_errors=True)
    assert f"{SAMPLE}: out of memory" in str(failed) and silent.text == ""


def test_speech_that_is_left_after_an_early_stop_is_decoded_too(tiny, monkeypatch):
    class StopsAfterASentence(Scorer):
        has_ended = False

        def score(self, scores, step):
            scores[..., tokenizer.stop] += 100 * self.has_ended
            self.has_ended = False
            return scores

        def reorder(self, parents, tokens):
            self.has_ended = tokenizer.piece(tokens.item()) == b"."

    tokenizer, scorers = tiny._model.tokenizer, tiny._model.scorers
    monkeypatch.setattr(tiny._model, "scorers", lambda *arguments: [*scorers(*arguments), StopsAfterASentence()])
    transcript = tiny.transcribe(SAMPLE, beam_size=1)
    assert word_errors(SAMPLE_TEXT, transcript.text) == 0
    assert len({segment.avg_logprob for segment in transcript.segments}) == 2
    assert_well_timed(transcript)
