"""Label-smoothed cross entropy for the decoder, and CTC for the encoder."""

from dataclasses import dataclass

from torch import Tensor
from torch.nn import functional

from asr.text.piece_tokenizer import BLANK
from asr.train.objectives.forward import Forward, Objective, Term


def smoothed_cross_entropy(scores: Tensor, labels: Tensor, smoothing: float) -> Tensor:
    """For each label, from log-probabilities [..., V]. The true token keeps 1 - smoothing + smoothing / V."""
    return -(1 - smoothing) * scores.gather(-1, labels[..., None])[..., 0] - smoothing * scores.mean(-1)


@dataclass
class CrossEntropy(Objective):
    weight: float
    smoothing: float

    def __call__(self, forward: Forward) -> dict[str, Term]:
        batch = forward.batch
        losses = smoothed_cross_entropy(forward.scores, batch.labels, self.smoothing)
        is_right = forward.scores.argmax(-1) == batch.labels
        return {
            "cross_entropy": Term((losses * batch.is_label).sum(), batch.label_count, self.weight),
            "accuracy": Term((is_right & batch.is_label).sum(), batch.label_count),
        }


@dataclass
class Ctc(Objective):
    weight: float

    def __call__(self, forward: Forward) -> dict[str, Term]:
        batch = forward.batch
        frames = tuple(forward.model.encoded_frames(count) for count in batch.sample_counts)
        lengths = tuple(map(len, batch.transcripts))
        scores = forward.ctc_scores.transpose(0, 1)
        total = functional.ctc_loss(scores, batch.labels, frames, lengths, BLANK, "sum", zero_infinity=True)  # type: ignore[arg-type]
        return {"ctc": Term(total, batch.label_count, self.weight)}
