"""Scores a model on a corpus, decoding exactly as transcription does."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from asr.cluster import Cluster
from asr.data.utterance import Utterance
from asr.errors import AsrError
from asr.families.model_set import ModelSet
from asr.files import write_text
from asr.text.error_rates import Errors, bootstrap_interval, count_errors
from asr.transcribe.options import Options
from asr.transcribe.schedule import Progress, Schedule
from asr.transcript import Transcript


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

    def write(self, folder: Path) -> None:
        rows = (json.dumps(asdict(item), ensure_ascii=False) + "\n" for item in self.scored)
        write_text(folder / "utterances.jsonl", "".join(rows))
        write_text(folder / "summary.json", json.dumps(self.summary(), indent=2) + "\n")


def describe(summary: dict[str, Any]) -> str:
    return (
        "WER {wer:.2%} (95% interval {wer_interval[0]:.2%} to {wer_interval[1]:.2%}), CER {cer:.2%}; "
        "{words} words in {utterances} utterances: {substitutions} substituted, {deletions} deleted, "
        "{insertions} inserted"
    ).format(**summary)


def evaluate(
    models: ModelSet,
    utterances: Sequence[Utterance],
    options: Options,
    cluster: Cluster,
    on_progress: Progress = lambda _: None,
) -> Evaluation:
    """Each process decodes its shard, and all get the whole result."""
    schedule = Schedule(models, options, on_progress)
    results = cluster.map(lambda shard: schedule.transcribe(map(Utterance.recording, shard)), utterances)
    # One normaliser for the corpus, so that a clip whose language is misjudged does not change its own reference.
    languages = Counter(result.language for result in results if isinstance(result, Transcript) and result.language)
    language = None if len(options.languages) > 1 else max(languages, key=languages.__getitem__, default=None)
    evaluation, tokenizer = Evaluation([], [], []), models.for_language(language).tokenizer
    for utterance, result in zip(utterances, results, strict=True):
        if isinstance(result, Transcript):
            result = utterance.overrun(result.duration) or result
        if isinstance(result, AsrError):
            evaluation.failures.append(str(result))
            continue
        texts = [tokenizer.normalise(text, language) for text in (utterance.text, result.text)]
        evaluation.scored.append(Scored(utterance.id, texts[0], texts[1], result.duration, count_errors(*texts)))
        evaluation.warnings.extend(result.warnings)
    return evaluation
