"""With no options: how often a hard clip comes out in the wrong language or empty."""

import re
from collections.abc import Iterator

import numpy as np
import soxr
from scipy.signal import butter, sosfilt

from asr import Transcript
from asr.audio import SAMPLE_RATE
from asr.data.corpus import read_corpus
from asr.text.identify import text_languages
from asr.text.normalise import fold, normalise_english
from benchmarks.bench import Bench, Row
from benchmarks.scoring import errors, wer
from benchmarks.speech import Speech, drawn, fleurs, on_a_bad_line, sounds, spoken, with_noise

_LATIN = "de", "en", "es", "fr", "it", "nl", "pl", "pt", "ro"
_STUDIED = 200  # of the learners' clips, whose errors shaped the rules


def measure(bench: Bench, model: str = "auto", clips: int = 200) -> Iterator[Row]:
    recognizer = bench.load(model, remembers=True)
    for name, speech in _sets(bench, clips).items():
        found = recognizer.transcribe_many([(each.samples, SAMPLE_RATE) for each in speech])
        pairs, is_english = list(zip(speech, found, strict=True)), speech[0].language == "en"
        counts = errors(speech, [each.text for each in found], normalise_english if is_english else fold)
        yield {
            "Speech": name,
            "Clips": len(speech),
            "Wrong language": sum(_is_wrong(*pair) for pair in pairs) if speech[0].language else "",
            "Empty": sum(not each.text for each in found),
            "With a warning": sum(bool(each.warnings) for each in found),
            "Decoded by `turbo`": sum(any(it.model == "turbo" for it in each.segments) for each in found),
            "WER %": wer(counts) if speech[0].language else "",
        }


def _is_wrong(speech: Speech, transcript: Transcript) -> bool:
    """By its label, its script, or what a sentence of five words or more reads as."""
    long = [text_languages(each.text, _LATIN) for each in transcript.segments if len(each.words) >= 5]
    is_mislabelled = any(each.language != speech.language for each in transcript.segments)
    is_misspelled = bool(re.search("[\u0370-\u1dff\u2e80-\ud7ff]", transcript.text))
    return is_mislabelled or is_misspelled or any(each[speech.language] < 0.001 for each in long)


def _sets(bench: Bench, clips: int) -> dict[str, list[Speech]]:
    words = [each for each in read_corpus(bench.data / "an4/train.jsonl", []) if each.text.isalpha() and each.text[1:]]
    words = words[1::2] + [each for each in read_corpus(bench.data / "an4/test.jsonl", []) if each.text.isalpha()]
    books, foreign = drawn(bench.data / "librispeech/dev-other", 32), fleurs(bench.data, "de", "es")

    def under_rumble(number: int) -> Speech:
        noise = np.random.default_rng(number).standard_normal(len(books[number].samples))
        rumble = sosfilt(butter(4, 50 + 25 * (number % 4), fs=SAMPLE_RATE, output="sos"), noise)
        return books[number]._replace(samples=with_noise(books[number].samples, rumble, -25))

    return {
        "Learners' English": drawn(bench.data / "speechocean/dev", _STUDIED + clips)[_STUDIED:],
        "Single words": list(map(spoken, words)),
        "German and Spanish, bad line": [on_a_bad_line(it, level, level) for it in foreign for level in (1, 6)],
        "dev-other": books,
        "The same, 25 dB under rumble": list(map(under_rumble, range(len(books)))),
        "Sounds, at other speeds": [
            Speech(soxr.resample(each, 4 + number % 2 * 2, 5), [""], None)
            for number, each in enumerate(sounds(bench.data))
        ],
    }
