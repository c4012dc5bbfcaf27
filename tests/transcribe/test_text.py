"""Text as it comes, and as it was asked to be spelled."""

from itertools import pairwise

import numpy as np
import pytest
import torch

from asr.audio.windows import cut_windows
from asr.errors import AsrError
from asr.families.base.model import SearchOptions
from asr.text.respelling import Respeller
from asr.text.scripts import split_line
from asr.transcribe.decode import WindowDecoder
from asr.transcript import Word
from tests.support import SAMPLE, SAMPLE_TEXT, sample_audio, words_of


def timed(text, start=0):
    return [Word(word, start + place, start + place + 1, 1) for place, word in enumerate(split_line(text))]


def test_segments_come_as_they_are_decoded_and_progress_rises_to_one(tiny, monkeypatch):
    seconds, shares, decode = [], [], WindowDecoder.decode

    def counted(decoder, attempts, encode):
        seconds.extend(each.window.seconds for each in attempts)
        return decode(decoder, attempts, encode)

    monkeypatch.setattr(WindowDecoder, "decode", counted)
    audio, options = np.tile(np.pad(sample_audio(), (0, 64000)), 5), {"language": "en", "beam_size": 1}
    segments = tiny.segments(audio, 16000, on_progress=shares.append, **options)
    first = next(segments)
    assert sum(seconds) <= 30
    early, whole = [first, *segments], tiny.transcribe(audio, 16000, **options).segments
    assert [(each.id, each.text) for each in early] == [(each.id, each.text) for each in whole]
    assert len(shares) > 2 and shares == sorted(shares) and shares[-1] == 1


def test_unknown_options_are_named_and_none_means_the_default(tiny):
    with pytest.raises(AsrError, match=r"'beamsize'.*beam_size"):
        tiny.transcribe(SAMPLE, beamsize=1)
    with pytest.raises(AsrError, match="limit of 4 MB"):
        tiny.transcribe(SAMPLE, hotwords=["a" * 200] * 100_000)
    assert tiny.transcribe(np.zeros(100), 16000, hotwords=None, temperature=None).text == ""


def test_a_hotword_is_spelled_as_listed_and_its_neighbours_stay(tiny):
    plain = tiny.transcribe(SAMPLE, language="en").text
    text = tiny.transcribe(SAMPLE, language="en", hotwords=["mind", "because", "nobody", "StaTion", "LATE"]).text
    assert text == plain.replace("station", "StaTion").replace("late", "LATE") and "late." in plain


def test_a_bonus_does_not_cost_the_comma(tiny, real_data):
    (path,) = real_data.glob("librispeech/dev-clean/**/2428-83699-0019.flac")
    plain = tiny.transcribe(path, language="en").text
    beside = [word.strip(",.") for pair in pairwise(plain.split()) for word in pair if pair[0].endswith(",")]
    assert beside and tiny.transcribe(path, language="en", hotwords=beside).text == plain


@pytest.mark.parametrize(
    ("options", "text", "expected"),
    [
        ({"hotwords": ["iPhone", "New York"]}, '"Iphone\'s" new, in new york.', '"iPhone\'s" new, in New York.'),
        ({"hotwords": ["kubectl", "IT"]}, "Kubectl did it, as kubectl does.", "Kubectl did it, as kubectl does."),
        ({"hotwords": ["Polish", "polish"]}, "I polish Polish shoes.", "I polish Polish shoes."),
        (
            {"hotwords": ["New York", "Will", "iPhone"]},
            "It will be new. York 用iphone",
            "It will be new. York 用iPhone",
        ),
        ({"language": "zh-TW"}, "头发和发展，後來", "頭髮和發展，後來"),
        ({"language": "zh-CN"}, "頭髮和发展", "头发和发展"),
    ],
)
def test_respelling_changes_letters_and_nothing_else(tiny, options, text, expected):
    assert Respeller(options.get("hotwords", ()), [options.get("language")], tiny._model.tokenizer).words(
        timed(text)
    ) == timed(expected)


def test_a_missed_word_that_begins_a_sentence_is_timed_after_the_pause(tiny):
    audio = np.concatenate([sample_audio()[:58000], np.zeros(12 * 16000), sample_audio()[58000:]])
    words = words_of(tiny.align((audio, 16000), SAMPLE_TEXT.replace("Nobody", "And nobody"), language="en"))
    assert next(word for word in words if word.word == " And").start > 15


def test_a_batch_can_be_searched_twice(tiny):
    """As it is for hotwords. The first window ends first, and a search then moves the second one's caches over it."""
    (window,), model = cut_windows([sample_audio()], 30), tiny._model
    with torch.inference_mode():
        encoded = model.encode([window.between(0, 1.3), window.between(3.7, 6)])
        prompts = [model.tokenizer.prompt("en", "transcribe", "")] * 2
        first, second = ([it.tokens for it in model.search(encoded, prompts, SearchOptions(1))] for _ in range(2))
    assert first == second and len(first[0]) < len(first[1])
