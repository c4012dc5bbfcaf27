"""Label-smoothed cross entropy for the decoder, and CTC for the encoder."""

from dataclasses import dataclass

from torch import Tensor
from torch.nn import functional

from asr.model.variants.one_pass import PredictedLengthDecoder
from asr.train.objectives.forward import ForwardPass, LossTerm, Objective


def smoothed_cross_entropy(scores: Tensor, labels: Tensor, smoothing: float) -> Tensor:
    """For each label, from log-probabilities [..., V]. The true token keeps 1 - smoothing + smoothing / V."""
    true = scores.gather(-1, labels[..., None])[..., 0]
    return -(1 - smoothing) * true - smoothing * scores.mean(-1) if smoothing else -true


@dataclass
class CrossEntropy(Objective):
    weight: float
    smoothing: float

    def __call__(self, forward: ForwardPass, counts: Tensor | bool = True) -> dict[str, LossTerm]:
        """`counts` [B, U] can leave labels out of the loss."""
        labels = forward.batch.labels
        losses = smoothed_cross_entropy(forward.scores, labels, self.smoothing) * counts
        is_right = forward.scores.argmax(-1) == labels
        return {"cross_entropy": forward.per_label(losses, self.weight), "accuracy": forward.per_label(is_right)}


@dataclass
class Ctc(Objective):
    """With an `intermediate` share, the same head also reads the encoder's middle layer (Lee and Watanabe, 2021)."""

    weight: float
    intermediate: float = 0.0

    def __call__(self, forward: ForwardPass) -> dict[str, LossTerm]:
        terms = {"ctc": self._term(forward, forward.ctc_scores, 1 - self.intermediate)}
        if forward.middle is not None:
            model, middle = forward.network, forward.middle
            scores = model.ctc_scores(model.encoder.norm(middle.output, middle.mask))
            terms["intermediate_ctc"] = self._term(forward, scores, self.intermediate)
        return terms

    def _term(self, forward: ForwardPass, scores: Tensor, share: float) -> LossTerm:
        batch = forward.batch
        frames = tuple(forward.network.encoded_frames(count) for count in batch.sample_counts)
        lengths = tuple(map(len, batch.transcripts))
        scores, labels = scores.transpose(0, 1), batch.labels
        if scores.device.type == "mps":  # torch 2.11 has no CTC kernel there
            scores, labels = scores.cpu(), labels.cpu()
        total = functional.ctc_loss(scores, labels, frames, lengths, forward.blank, "sum", zero_infinity=True)  # type: ignore[arg-type]
        return LossTerm(total.to(batch.labels.device), batch.label_count, share * self.weight)


@dataclass
class Length(Objective):
    """How many tokens off a non-autoregressive decoder's predicted length is."""

    decoder: PredictedLengthDecoder
    weight: float = 0.5

    def __call__(self, forward: ForwardPass) -> dict[str, LossTerm]:
        misses = self.decoder.token_count(forward.memory) - (forward.batch.label_lengths - 1)
        return {"length": LossTerm(misses.abs().sum(), len(misses), self.weight)}
