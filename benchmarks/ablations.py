"""Every variant at an equal number of steps on AN4: test WER, its difference from plain, alignment and speed."""

import json
import time

import numpy as np

from asr.cluster import Cluster
from asr.data.corpus import read_corpus
from asr.evaluate.scoring import evaluate
from asr.recognizer import load_for_inference
from asr.text.error_rates import bootstrap_interval
from asr.train.recipe_files import shipped_recipes
from asr.transcribe.options import Options
from benchmarks.an4 import parser_for, train_all
from benchmarks.measure import describe_machine, print_header, print_row

_SEED_NOISE = 5.0  # points of WER. The interval covers the choice of test utterances, and seeds differ by up to 4.


def main() -> None:
    shipped = [name.rpartition("/")[2] for name in shipped_recipes() if name.startswith("an4/ablations/")]
    flags = parser_for(__doc__, shipped, 1300, "runs/ablations").parse_args()
    variants = list(dict.fromkeys(["plain", *flags.variants]))
    train_all(flags, {variant: (variant, []) for variant in variants})

    utterances, errors = read_corpus(flags.an4 / "test.jsonl", []), {}
    print(describe_machine("torch"), end="\n\n")
    print_header("Variant", "WER % (95%)", "Against plain (95%)", "Verdict", "Alignment", "Times real time")
    for variant in variants:  # only now that nothing else is running
        model, began = load_for_inference(flags.work / variant, threads=2), time.perf_counter()
        evaluation = evaluate(model, utterances, Options(), Cluster())
        seconds, summary = time.perf_counter() - began, evaluation.summary()
        errors[variant] = np.array([100 * item.errors.word_errors for item in evaluation.scored])
        words, differences = [item.errors.words for item in evaluation.scored], errors[variant] - errors["plain"]
        low, high = bootstrap_interval(differences, words)
        difference = f"{differences.sum() / sum(words):+.1f} ({low:+.1f} to {high:+.1f})"
        is_clear = (high < 0 or low > 0) and abs(differences.sum() / sum(words)) >= _SEED_NOISE
        verdict = "noise" if not is_clear else "better" if high < 0 else "worse"
        print_row(
            variant,
            "{:.1f} ({:.1f} to {:.1f})".format(*(100 * rate for rate in (summary["wer"], *summary["wer_interval"]))),
            *(("", "") if variant == "plain" else (difference, verdict)),
            f"{json.loads((flags.work / variant / 'results.json').read_text())['alignment']:.2f}",
            f"{summary['seconds'] / seconds:.0f}",
        )


if __name__ == "__main__":
    main()
