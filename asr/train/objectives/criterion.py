"""Builds a recipe's objectives, and runs them on a batch."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

from torch import Tensor
from torch.nn import functional

from asr.data.augment import Augmenter
from asr.data.batch import Batch, on_device
from asr.data.buckets import Bucket, Buckets
from asr.data.dataset import AsrDataset
from asr.model.decoder import Head
from asr.model.memory import Memory
from asr.model.network import FrameNetwork, Network
from asr.model.pretrained import PretrainedSubsampling
from asr.model.transducer import Transducer
from asr.model.transformer import Transformer
from asr.model.variants.one_pass import PredictedLengthDecoder
from asr.train.objectives.config import (
    CtcGuide,
    DiagonalGuide,
    Guide,
    LossConfig,
    Mixer,
    Mwer,
    ParallelSampling,
    SequentialSampling,
    TwoPassSampling,
)
from asr.train.objectives.copying import Copying
from asr.train.objectives.distillation import Distillation
from asr.train.objectives.error_rate import MixerObjective, MwerObjective
from asr.train.objectives.forward import ForwardPass, LossTerm, Objective, TeacherForcing, first_rows
from asr.train.objectives.guidance import CtcGuidance, DiagonalGuidance
from asr.train.objectives.likelihood import CrossEntropy, Ctc, Length
from asr.train.objectives.scheduled_sampling import Parallel, Sequential, TwoPass
from asr.train.objectives.transducer import TransducerLikelihood
from asr.train.recipe import Recipe


class Criterion:
    def __init__(self, model: Network, recipe: Recipe, data: AsrDataset, buckets: Buckets | None = None) -> None:
        self.model, self._blank, self._buckets = model, data.tokenizer.blank, buckets
        self.device = next(model.parameters()).device
        # A recipe for fine-tuning serves any model, and a faster tempo would leave CTC too few frames.
        self._augmenter = Augmenter(replace(recipe.augment, tempo=1.0) if model.has_ctc else recipe.augment).to(
            self.device
        )
        self._objectives = _objectives(recipe.loss, model, data)
        if recipe.finetune.distil:
            self._objectives.append(Distillation(recipe.finetune.distil, model))
        self._middle_layer = model.config.encoder.layers // 2 if recipe.loss.intermediate_ctc else None
        self._inputs = _inputs(recipe.loss)
        self._heads = [head for objective in self._objectives for head in objective.heads]

    def forward(self, batch: Batch, progress: float, heads: Sequence[Head] = ()) -> ForwardPass:
        """Augmented, and padded to its bucket, while the model is in training mode."""
        model, batch, heads = self.model, batch.to(self.device), heads or self._heads
        if not model.training:
            features = self._features(batch)
            memory = model.encoder.run_layers(self._subsampled(batch, features))
            return ForwardPass(model, batch, features, memory, progress, heads, TeacherForcing(), self._blank)
        batch = batch if batch.is_encoded else self._augmenter.waveforms(batch, progress)
        batch = self._augmenter.tokens(batch, self._blank)
        bucket, rows, middles = self.bucket(batch), len(batch.samples), list[Memory]()

        def keep_middle(depth: int, memory: Memory) -> Memory:
            middles.extend([first_rows(memory, rows)] if depth == self._middle_layer else [])
            return memory

        features = (
            self._padded_frames(batch, bucket)
            if batch.is_encoded
            else self._augmented_features(batch, bucket, progress)
        )
        padded = model.encoder.run_layers(self._subsampled(batch, features), keep_middle)
        memory, shape = first_rows(padded, rows), (padded, bucket.tokens)
        return ForwardPass(model, batch, features, memory, progress, heads, self._inputs, self._blank, *shape, *middles)

    def bucket(self, batch: Batch) -> Bucket:
        """The shape in which the model takes a training batch whose speeds have been applied."""
        exact = Bucket(len(batch.samples), batch.padded_samples, batch.inputs.shape[1])
        if self._buckets is None:
            return exact
        bucket = self._buckets.fitting(*exact)
        return bucket._replace(tokens=min(bucket.tokens, self.model.max_tokens))

    def terms(self, batch: Batch, progress: float) -> dict[str, LossTerm]:
        forward = self.forward(batch, progress)
        return {name: term for objective in self._objectives for name, term in objective(forward).items()}

    def _features(self, batch: Batch) -> tuple[Tensor, Tensor]:
        if not batch.is_encoded:
            return self.model.filterbank(batch.samples, on_device(batch.sample_counts, self.device))
        return batch.samples.float(), on_device(list(map(self.model.encoded_frames, batch.sample_counts)), self.device)

    def _subsampled(self, batch: Batch, features: tuple[Tensor, Tensor]) -> Memory:
        stem = self.model.encoder.stem
        if not batch.is_encoded:
            return stem(*features)
        assert isinstance(stem, PretrainedSubsampling)
        return stem.after_frozen(*features)

    def _padded_frames(self, batch: Batch, bucket: Bucket) -> tuple[Tensor, Tensor]:
        """A frozen encoder's output in the bucket's shape, and each row's frames."""
        (x, frames), rows = self._features(batch), bucket.rows - len(batch.samples)
        spare_frames = self.model.encoded_frames(bucket.samples) - x.shape[1]
        return functional.pad(x, (0, 0, 0, spare_frames, 0, rows)), functional.pad(frames, (0, rows))

    def _augmented_features(self, batch: Batch, bucket: Bucket, progress: float) -> tuple[Tensor, Tensor]:
        """[bucket's rows, mels, F], and each row's frames."""
        filterbank, counts = self.model.filterbank, batch.sample_counts
        if self._buckets is None:
            plain, frames = filterbank(batch.samples, on_device(counts, self.device))
            return self._augmenter.features(plain, frames, progress)
        spare = bucket.rows - len(counts)
        samples = functional.pad(batch.samples, (0, bucket.samples - batch.samples.shape[1], 0, spare))
        plain, frames = filterbank(samples, on_device(counts + [0] * spare, self.device))
        features, frames = self._augmenter.features(plain, frames, progress)
        if lost := plain.shape[2] - features.shape[2]:  # to a faster tempo
            features = functional.pad(features, (0, lost), mode="replicate")
        # The spare rows get no frames, so they count in no norm's statistics.
        return features, functional.pad(frames[: len(counts)], (0, spare))


def _objectives(loss: LossConfig, model: Network, data: AsrDataset) -> list[Objective]:
    if isinstance(model, FrameNetwork):
        head = model.head
        return [TransducerLikelihood(head) if isinstance(head, Transducer) else Ctc(1.0, loss.intermediate_ctc)]
    assert isinstance(model, Transformer)
    ctc_weight = (loss.ctc_weight or LossConfig.ctc_weight) * model.has_ctc  # fine-tuning keeps a CTC head in step
    cross_entropy = CrossEntropy(1 - ctc_weight, loss.label_smoothing)
    objectives: list[Objective] = [cross_entropy]
    match loss.error_rate:
        case Mixer() as mixer:
            objectives = [MixerObjective(mixer, data.tokenizer, cross_entropy)]
        case Mwer() as mwer:
            objectives.append(MwerObjective(mwer, data.tokenizer))
    if ctc_weight:
        objectives.append(Ctc(ctc_weight, loss.intermediate_ctc))
    match loss.guidance:
        case DiagonalGuide() as guide:
            objectives.append(DiagonalGuidance(guide, _guided_heads(guide, model)))
        case CtcGuide() as guide:
            objectives.append(CtcGuidance(guide, _guided_heads(guide, model)))
    if isinstance(model.decoder, PredictedLengthDecoder):
        objectives.append(Length(model.decoder))
    if model.decoder.pointer is not None:
        objectives.append(Copying(loss.copy, cross_entropy.weight, data))
    return objectives


def _guided_heads(guide: Guide, model: Transformer) -> list[Head]:
    return list(product(guide.layers or range(model.config.decoder.layers), range(guide.heads)))


def _inputs(loss: LossConfig) -> TeacherForcing:
    match loss.sampling:
        case SequentialSampling() as sampling:
            return Sequential(sampling)
        case TwoPassSampling() as sampling:
            return TwoPass(sampling)
        case ParallelSampling() as sampling:
            return Parallel(sampling, sampling.rounds)
    return TeacherForcing()
