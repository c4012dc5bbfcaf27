import numpy as np
import pytest

from asr.speakers.changes import split_at_change
from asr.speakers.clustering import find_voices
from asr.speakers.phrases import Embedded, unit
from asr.transcript import Word
from benchmarks.calls import by_telephone
from tests.support import readers_of


def phrases_of(counts, shared):
    """So many phrases for each voice, of which the channel makes up a share: embeddings, seconds and speakers."""
    draw, speakers = np.random.default_rng(0), np.repeat(np.arange(len(counts)), counts)
    channel, own, noise = (unit(draw.standard_normal((rows, 192))) for rows in (1, len(counts), len(speakers)))
    voices, seconds = shared**0.5 * channel + (1 - shared) ** 0.5 * own, draw.uniform(1, 3, len(speakers))
    return unit(voices[speakers] + noise / np.sqrt(seconds)[:, None]), seconds, speakers


def assert_told_apart(embeddings, voices, speakers):
    nearest = (embeddings @ voices.T).argmax(1)
    assert len(voices) == len(set(nearest)) == len({*zip(nearest, speakers, strict=True)}) == len(set(speakers))


@pytest.mark.parametrize("counts", [[1], [12], [400], [6, 6], [8, 6, 5]])
@pytest.mark.parametrize("shared", [0, 0.7])
def test_voices_are_counted_whatever_the_channel_adds_to_all(counts, shared):
    embeddings, seconds, speakers = phrases_of(counts, shared)
    assert_told_apart(embeddings, find_voices(embeddings, seconds, None), speakers)


def test_a_crowd_is_not_swallowed_by_a_host():
    embeddings, seconds, speakers = phrases_of([300] + [10] * 40, 0.4)
    assert_told_apart(embeddings, find_voices(embeddings, seconds, None), speakers)


@pytest.mark.parametrize("counts, shared", [([8, 8], 0.8), ([20, 1], 0.5), ([1, 1], 0)])
def test_a_given_count_finds_a_voice_that_is_close_or_says_little(counts, shared):
    embeddings, seconds, speakers = phrases_of(counts, shared)
    assert_told_apart(embeddings, find_voices(embeddings, seconds, 2), speakers)
    assert len(find_voices(embeddings[:1], seconds[:1], 2)) == 1


@pytest.mark.parametrize("speakers, sizes", [("aaaabb", [4, 2]), ("aaaaaa", [6]), ("aaaaab", [6]), ("a", [1])])
def test_a_phrase_is_split_where_its_voice_changes_for_long_enough(speakers, sizes):
    vectors = np.eye(192, dtype=np.float16)[[*map(ord, speakers)]]
    words = [Word(" so", 0.4 * index, 0.4 * index + 0.4, 1.0) for index in range(len(speakers))]
    parts = split_at_change(Embedded(vectors[0], vectors, words[-1].end), words)
    assert [len(part.words) for part in parts] == sizes
    assert [part.seconds for part in parts] == pytest.approx([0.4 * size for size in sizes])
    assert all(part.phrase @ part.words[0] > 0.99 for part in parts)


@pytest.mark.slow
def test_a_call_of_two_women_has_two_speakers_and_a_call_of_one_has_one(tiny, real_data, speaker_model):
    options = {"language": "en", "speakers": "auto", "speaker_model": speaker_model}
    assert len(tiny.transcribe(real_data / "inputs/noisy/two-women-call.flac", **options).speakers) == 2
    reader = next(each for each in readers_of(real_data / "librispeech/dev-clean") if each[0].speaker == "3536")
    alone = np.concatenate([each.recording().read()[:48000] for each in reader[::2][:10]])
    assert tiny.transcribe(by_telephone(alone), 16000, **options).speakers == ["Speaker 1"]
