"""Scores a recognizer on a corpus, decoding exactly as transcription does."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from asr.data.utterance import Utterance
from asr.errors import AsrError
from asr.files import write_text
from asr.text.error_rates import Errors, bootstrap_interval, count_errors
from asr.transcribe.batching import Progress
from asr.transcribe.options import Options
from asr.transcribe.recognizer import Recognizer, normalise, transcribe_each


@dataclass(frozen=True)
class Scored:
    id: str
    reference: str  # normalised, as is the hypothesis
    hypothesis: str
    seconds: float
    errors: Errors


@dataclass(frozen=True)
class Evaluation:
    scored: list[Scored]
    failures: list[str]  # utterances that could not be read, and so are not in the rates
    warnings: list[str]

    def summary(self) -> dict[str, Any]:
        total = sum((item.errors for item in self.scored), Errors())
        counts = [item.errors.word_errors for item in self.scored], [item.errors.words for item in self.scored]
        return {
            "wer": total.wer,
            "cer": total.cer,
            "words": total.words,
            "wer_interval": bootstrap_interval(*counts),
            "substitutions": total.substitutions,
            "deletions": total.deletions,
            "insertions": total.insertions,
            "utterances": len(self.scored),
            "failed": len(self.failures),
            "seconds": round(sum(item.seconds for item in self.scored), 3),
        }

    def describe(self) -> str:
        s = self.summary()
        return (
            f"WER {s['wer']:.2%} (95% interval {s['wer_interval'][0]:.2%} to {s['wer_interval'][1]:.2%}), "
            f"CER {s['cer']:.2%}; {s['words']} words in {s['utterances']} utterances: "
            f"{s['substitutions']} substituted, {s['deletions']} deleted, {s['insertions']} inserted"
        )

    def write(self, folder: Path) -> None:
        rows = (json.dumps(asdict(item), ensure_ascii=False) + "\n" for item in self.scored)
        write_text(folder / "utterances.jsonl", "".join(rows))
        write_text(folder / "summary.json", json.dumps(self.summary(), indent=2) + "\n")


def evaluate(
    recognizer: Recognizer, utterances: Sequence[Utterance], options: Options, progress: Progress = lambda _: None
) -> Evaluation:
    evaluation = Evaluation([], [], [])
    results = transcribe_each(recognizer, (utterance.recording() for utterance in utterances), options, progress)
    heard = []
    for utterance, result in zip(utterances, results, strict=True):
        if isinstance(result, AsrError):
            evaluation.failures.append(str(result))
        else:
            evaluation.warnings.extend(result.warnings)
            heard.append((utterance, result.text, result.language, result.duration))
    # One normaliser for the corpus, so that a clip whose language is misjudged does not change its own reference.
    languages = [language for _, _, language, _ in heard if language]
    language = max(sorted(set(languages)), key=languages.count, default=None)
    for utterance, text, _, seconds in heard:
        reference, hypothesis = (normalise(recognizer, words, language) for words in (utterance.text, text))
        evaluation.scored.append(Scored(utterance.id, reference, hypothesis, seconds, count_errors(reference, hypothesis)))
    return evaluation
