"""From a corpus to a scored model: check the data, learn a vocabulary, train, average, save and score."""

import json
import logging
import math
import random
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch

from asr.audio.filterbank import NormalisedFilterbank
from asr.checkpoint.bundle import Bundle, DecodingDefaults
from asr.checkpoint.stored import save_model
from asr.data.batch import Labelled
from asr.data.plan import Plan
from asr.errors import AsrError, UsageError
from asr.files import write_text
from asr.kernels.choose import choose_device, half_precision
from asr.model.transformer import Transformer
from asr.text.piece_tokenizer import PieceTokenizer
from asr.train.cluster import Cluster
from asr.train.evaluation import evaluate
from asr.train.objectives.criterion import Criterion
from asr.train.recipe import Recipe
from asr.train.run_folder import RunFolder
from asr.train.splits import Splits, download_missing, label, read_splits, settle, training_text
from asr.train.stepper import Stepper
from asr.train.trainer import Trainer
from asr.train.validation import Validator
from asr.transcribe.options import Options
from asr.transcribe.recognizer import load

_CLIPS_FOR_STATISTICS = 500
_ALIGNMENT_TO_GUARD = 0.7

logger = logging.getLogger(__name__)


class Prepared(NamedTuple):
    splits: Splits
    tokenizer: PieceTokenizer
    model: Transformer
    train: Labelled
    dev: Labelled
    plan: Plan


def train(recipe: Recipe, data: Path, out: Path, device_name: str = "auto", precision: str = "auto") -> dict[str, Any]:
    """Runs or resumes the recipe, and returns what it writes to results.json."""
    device, cluster, folder = choose_device(device_name), Cluster.from_environment(), RunFolder(out)
    if precision == "int8":
        raise UsageError("int8 is for decoding; train with auto, fp32, bf16 or fp16")
    if precision == "auto":
        precision = half_precision(device) if device.type == "cuda" else "fp32"
    with cluster.connected(device), ExitStack() as stack:
        cluster.by_leader(lambda: folder.check(recipe))
        cluster.by_leader(lambda: stack.enter_context(folder.locked()))
        prepared = prepare(recipe, data, folder, cluster)
        model, config = prepared.model.to(device), recipe.train
        steps = config.steps or math.ceil(config.epochs * len(prepared.plan.epoch(0)))
        size = sum(parameter.numel() for parameter in model.parameters()) / 1e6
        logger.info("%.1f M parameters, %d steps, %s on %d x %s", size, steps, precision, cluster.size, device.type)

        stepper = Stepper(Criterion(model, recipe, prepared.train), config, steps, precision, cluster)
        validator = Validator(stepper, prepared.dev, cluster)
        trainer = Trainer(stepper, validator, recipe, folder, cluster)
        trainer.run(prepared.train, prepared.plan)

        cluster.gather(None)  # the leader has written its last snapshot
        averaged, heads = trainer.take_best_weights(), validator.best_heads()
        longest = max(1.0, math.ceil(max(prepared.plan.seconds) / min(1.0, *recipe.augment.speeds)))
        alignment, decode = sum(heads.values()) / len(heads), recipe.decode
        can_guard = alignment >= _ALIGNMENT_TO_GUARD
        defaults = DecodingDefaults(decode.beam_size, decode.ctc_weight, longest, tuple(heads), can_guard)
        cluster.by_leader(lambda: save_model(out, Bundle(model, prepared.tokenizer, defaults)))
        logger.info("saved the model, from steps %s; scoring it", ", ".join(map(str, averaged)))
        results = {
            "steps": steps,
            "skipped_steps": trainer.skipped,
            "averaged_steps": averaged,
            "alignment": alignment,
            "training": trainer.spent,
            "validation": trainer.history,
            "scores": _score(out, prepared.splits, device, cluster),
        }
        cluster.by_leader(lambda: write_text(out / "results.json", json.dumps(results, indent=2) + "\n"))
        return results


def prepare(recipe: Recipe, data: Path, folder: RunFolder, cluster: Cluster) -> Prepared:
    """Everything before the first step. A corpus with faults leaves `folder` as it was."""
    cluster.by_leader(lambda: download_missing(recipe.data, data))
    logger.info("checking %s", data)
    faults: list[str] = []
    splits = read_splits(recipe.data, data, faults)
    fingerprint = splits.fingerprint()

    def vocabulary() -> bytes:
        folder.check(recipe, fingerprint)
        texts = [training_text(clip, recipe.data) for clip in splits.train]
        return folder.vocabulary() or PieceTokenizer.train(texts, recipe.model.vocabulary).serialized

    tokenizer = PieceTokenizer(cluster.by_leader(vocabulary))
    torch.manual_seed(recipe.train.seed)  # so every process starts from the same weights
    model = Transformer(replace(recipe.model, vocabulary=tokenizer.size))
    train, dev = (label(clips, tokenizer, model, recipe, faults) for clips in (splits.train, splits.dev))
    settle(faults, recipe.data)
    if not train.clips or not dev.clips:
        raise AsrError(f"{data}: too few usable utterances to train on and to validate with")
    cluster.by_leader(lambda: folder.begin(recipe, fingerprint, tokenizer.serialized))

    seconds = [clip.seconds for clip in train.clips]
    sizes = len(seconds), sum(seconds) / 3600, len(dev.clips), tokenizer.size
    logger.info("%d utterances (%.1f h) to train on, %d to validate with, %d pieces", *sizes)
    assert isinstance(model.filterbank, NormalisedFilterbank)
    model.filterbank.fit(_sample_of_audio(train))
    plan = Plan(seconds, recipe.train.batch_seconds, recipe.train.seed, recipe.augment.speeds, recipe.augment.join)
    return Prepared(splits, tokenizer, model, train, dev, plan)


def _sample_of_audio(data: Labelled) -> Iterator[torch.Tensor]:
    for clip in random.Random(0).sample(data.clips, min(len(data.clips), _CLIPS_FOR_STATISTICS)):
        with suppress(AsrError):  # the step that needs this clip will say so, or skip it
            yield torch.from_numpy(clip.samples())


def _score(out: Path, splits: Splits, device: torch.device, cluster: Cluster) -> dict[str, Any]:
    """With the saved model, loaded as a user would load it."""
    recognizer, scores = load(out, device=str(device)), {}
    for name, utterances in splits.scored.items():
        evaluation = evaluate(recognizer, utterances, Options(), cluster)
        for failure in evaluation.failures:
            logger.warning("%s", failure)
        if evaluation.scored:
            scores[name] = evaluation.summary()
            if cluster.is_leader:
                evaluation.write(out / "scores" / Path(name).name)
    return scores
