"""Parakeet's real weights in Lockstep beside fp32 `transformers`, clip by clip: WER, and how exactly fp32 agrees."""

import argparse
import json
from pathlib import Path

import numpy as np
import torch

import asr
from asr.audio import SAMPLE_RATE
from asr.audio.windows import Window
from asr.data.corpus import read_corpus
from asr.families.base.model import SearchOptions
from asr.families.hub import locate
from asr.text.error_rates import bootstrap_interval
from benchmarks.measure import print_header, print_row
from benchmarks.speed import errors_in


class Reference:
    def __init__(self, folder: Path) -> None:
        import tokenizers
        import transformers

        config = transformers.AutoConfig.from_pretrained(folder)
        self.is_ctc = config.model_type == "parakeet_ctc"
        kind = transformers.ParakeetForCTC if self.is_ctc else transformers.ParakeetForTDT
        self.model = kind.from_pretrained(folder, dtype=torch.float32).eval()
        self.blank = config.pad_token_id if self.is_ctc else config.blank_token_id
        self.extractor = transformers.ParakeetFeatureExtractor(config.encoder_config.num_mel_bins)
        self.tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))

    def inputs(self, samples: np.ndarray) -> dict[str, torch.Tensor]:
        return dict(self.extractor(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt"))

    def tokens(self, samples: np.ndarray) -> list[int]:
        if self.is_ctc:
            steps = self.model.generate(**self.inputs(samples))[0].unique_consecutive()
        else:
            steps = self.model.generate(**self.inputs(samples), max_new_tokens=2000).sequences[0]
        return steps[steps != self.blank].tolist()


@torch.inference_mode()
def print_agreement(name: str, reference: Reference, clips: list[np.ndarray]) -> None:
    model, differences, equal = asr.load(name, device="cpu", precision="fp32")._model, [], 0
    for samples in clips:
        inputs = reference.inputs(samples)
        features, frames = model.module.filterbank(torch.from_numpy(samples)[None], torch.tensor([len(samples)]))
        theirs = inputs["input_features"].mT, reference.model.encoder(**inputs).last_hidden_state
        output = model.module.encoder(features, frames).output
        pairs = (features, theirs[0][..., : features.shape[2]]), (output, theirs[1][:, : output.shape[1]])
        differences.append([float((ours - other).norm() / other.norm()) for ours, other in pairs])
        (found,) = model.search(model.encode([Window(0.0, samples, samples[:0])]), [[]], SearchOptions(1))
        equal += found.tokens == reference.tokens(samples)
    worst = "features {:.0e}, encoder {:.0e}".format(*np.max(differences, 0))
    print(f"\nIn fp32, the tokens of {equal} of {len(clips)} clips are equal. Largest relative differences: {worst}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("librispeech", type=Path, help="the folder that holds the subsets")
    parser.add_argument("--subsets", nargs="+", default=["dev-clean", "dev-other"])
    parser.add_argument("--model", default="parakeet")
    parser.add_argument("--exact", type=int, default=10, help="clips to compare in fp32")
    parser.add_argument("--work", type=Path, default=Path("runs/benchmarks"), help="keeps the reference's text")
    flags = parser.parse_args()
    reference = Reference(locate(flags.model))
    corpora = {subset: read_corpus(flags.librispeech / subset, []) for subset in flags.subsets}
    kept = {subset: flags.work / f"transformers-{Path(flags.model).name}-{subset}.json" for subset in corpora}
    flags.work.mkdir(parents=True, exist_ok=True)
    for subset, utterances in corpora.items():
        if not kept[subset].exists():
            texts = [reference.tokenizer.decode(reference.tokens(each.recording().read())) for each in utterances]
            kept[subset].write_text(json.dumps(texts))

    recognizer = asr.load(flags.model, device="cpu")
    print_header("Set", "WER %: ours, `transformers`", "Difference (95%)")
    for subset, utterances in corpora.items():
        ours = [each.text for each in recognizer.transcribe_many([each.audio for each in utterances], language="en")]
        (errors, words), (others, _) = (
            np.concatenate([errors_in([each.text], text) for each, text in zip(utterances, texts, strict=True)], 1)
            for texts in (ours, json.loads(kept[subset].read_text()))
        )
        low, high = bootstrap_interval(100 * (errors - others), words)
        rates = [100 * each.sum() / words.sum() for each in (errors, others)]
        print_row(subset, "{:.2f}, {:.2f}".format(*rates), f"{rates[0] - rates[1]:+.2f} ({low:+.2f} to {high:+.2f})")
    print_agreement(flags.model, reference, [each.recording().read() for each in utterances[: flags.exact]])


if __name__ == "__main__":
    main()
