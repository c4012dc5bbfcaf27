"""What hotwords gain on rare words and cost elsewhere, and what a language model gains on an earnings call."""

import random
import re
from collections.abc import Iterator, Sequence
from unittest.mock import patch

import numpy as np

from asr.audio import SAMPLE_RATE
from asr.text.error_rates import word_edits
from asr.text.normalise import fold, normalise_english
from asr.text.pairing import pair_up
from benchmarks.bench import Bench, Row
from benchmarks.scoring import errors, wer
from benchmarks.speech import CALL, recording

_DISTRACTORS = 500


def measure(bench: Bench, models: Sequence[str] = ("parakeet", "base"), minutes: float = 15.0) -> Iterator[Row]:
    read, call = (recording(bench.data, name, minutes) for name in ("dev-other", "call"))
    rare, said = (bench.data / "words/all_rare_words.txt").read_text().split(), " ".join(read.texts)
    listed = sorted(set(fold(said).split()) & set(rare)) + random.Random(0).sample(rare, _DISTRACTORS)
    earlier = (bench.data / CALL / "Text.txt").read_text(encoding="utf-8").splitlines()[: -len(call.texts)]
    (text := bench.work / "call.txt").write_text("\n".join(earlier), encoding="utf-8")
    for model in models:
        recognizer = bench.load(model, remembers=True)

        def heard(speech, recognizer=recognizer, **options) -> str:
            return recognizer.transcribe(speech.samples, SAMPLE_RATE, language="en", **options).text

        plain, biased = heard(read), heard(read, hotwords=listed)
        with patch("asr.transcribe.decode.WindowDecoder._with_unbiased", lambda _, results, *__: results):
            searched_once = heard(read, hotwords=listed)
        before, after = (_errors_by_kind(said, each, set(map(normalise_english, listed))) for each in (plain, biased))
        yield {
            "Model": f"`{model}`",
            "Errors in listed words: without, with hotwords": f"{before[0]}, {after[0]}",
            "In other words": f"{before[1]}, {after[1]}",
            "Marks changed: one search, two": "{}, {}".format(
                *(_marks_changed(plain, each) for each in (searched_once, biased))
            ),
            "The call's WER %: without, with `--lm`": ", ".join(
                wer(errors([call], [heard(call, lm=lm)])) for lm in (None, text)
            ),
        }


def _errors_by_kind(reference: str, hypothesis: str, listed: set[str]) -> np.ndarray:
    """In listed words, and in the others. An insertion goes by the inserted word."""
    edits = word_edits(normalise_english(reference), normalise_english(hypothesis))
    wrong = [word not in listed for kind, said, heard in edits if kind != "equal" for word in said or heard]
    return np.bincount(np.array(wrong, int), minlength=2)


def _marks_changed(plain: str, biased: str) -> int:
    """The punctuation after words that both texts have."""
    texts = plain.split(), biased.split()
    pairs = ((texts[0][pair.written.start], texts[1][pair.heard.start]) for pair in pair_up(*texts) if pair.is_equal)
    return sum(re.sub(r".*\w", "", ours) != re.sub(r".*\w", "", theirs) for ours, theirs in pairs)
