"""From a corpus to a scored model: check the data, make or load a model, train, average, save and score."""

import json
import logging
import math
import shutil
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import torch

from asr.backends.base import Backend
from asr.backends.select import select_backend
from asr.cluster import Cluster
from asr.data.buckets import Buckets
from asr.data.dataset import AsrDataset
from asr.data.order import ClipOrder
from asr.data.sampler import BucketingSampler
from asr.data.sounds import sound_files
from asr.errors import AsrError
from asr.evaluate.scoring import evaluate
from asr.families import load_model
from asr.families.base.family import START_FOLDER
from asr.families.hub import locate
from asr.families.model_set import ModelSet
from asr.files import write_text
from asr.model.config import PretrainedFrontend
from asr.model.network import Network
from asr.recognizer import loader_for
from asr.train.card import write_card
from asr.train.objectives.criterion import Criterion
from asr.train.preview import Preview
from asr.train.recipe import Recipe
from asr.train.run_folder import RunFolder
from asr.train.sources.on_encoder import OnPretrainedEncoder
from asr.train.sources.pretrained import Pretrained
from asr.train.sources.scratch import FromScratch
from asr.train.sources.source import ModelSource
from asr.train.splits import Splits, download_missing, read_splits, report_faults, token_limit, tokenize
from asr.train.step import TrainStep
from asr.train.trainer import Trainer
from asr.train.validation import Validator
from asr.transcribe.options import Options

logger = logging.getLogger(__name__)


class Prepared(NamedTuple):
    splits: Splits
    source: ModelSource
    model: Network
    train: AsrDataset
    dev: AsrDataset
    sampler: BucketingSampler


def train(recipe: Recipe, data: Path, out: Path, device_name: str = "auto", precision: str = "auto") -> dict[str, Any]:
    """Runs or resumes the recipe, and returns what it writes to results.json."""
    backend, cluster, folder = select_backend(device_name), Cluster.from_environment(), RunFolder(out)
    device, precision = backend.device, backend.training_precision() if precision == "auto" else precision
    with cluster.connected(device), ExitStack() as stack:
        cluster.on_rank_zero(lambda: stack.enter_context(folder.locked()))
        prepared = prepare(recipe, data, folder, cluster, str(device))
        trainer, validator = fit(prepared, recipe, backend, precision, folder, cluster)
        averaged = trainer.take_best_weights()
        own_results = prepared.source.save(out, validator, prepared.sampler)
        logger.info("saved the model, from steps %s; scoring it", ", ".join(map(str, averaged)))
        results = {
            "steps": trainer.step,
            "skipped_steps": trainer.skipped,
            "averaged_steps": averaged,
            **own_results,
            "training": trainer.spent,
            "validation": trainer.history,
            "scores": _score(out, prepared, recipe.decode.beam_size, device, cluster),
        }
        cluster.on_rank_zero(lambda: write_text(out / "results.json", json.dumps(results, indent=2) + "\n"))
        cluster.on_rank_zero(lambda: write_card(out, recipe, prepared.train.clips, prepared.model, results))
        return results


def prepare(recipe: Recipe, data: Path, folder: RunFolder, cluster: Cluster, device: str = "cpu") -> Prepared:
    """Everything before the first step. A corpus with faults leaves `folder` as it was."""
    sound_files([*recipe.augment.noise_folders, *recipe.augment.reverb_folders])  # before the slow work
    cluster.on_rank_zero(lambda: download_missing(recipe.data, data))
    logger.info("checking %s", data)
    faults: list[str] = []
    splits = read_splits(recipe.data, data, faults)
    fingerprint = splits.fingerprint()
    cluster.on_rank_zero(lambda: folder.check(recipe, fingerprint))
    given = recipe, splits, cluster.on_rank_zero(lambda: folder.derived(recipe)), cluster
    shortcuts = cluster.on_rank_zero(folder.shortcuts)
    name = recipe.starting_model
    start = cluster.on_rank_zero(lambda: _fixed_start(name, folder)) if name else Path()
    torch.manual_seed(recipe.train.seed)  # so every process starts from the same weights
    if recipe.finetune.model:
        source: ModelSource = Pretrained(*given, start, device, shortcuts)
    elif isinstance(recipe.model.frontend, PretrainedFrontend):
        source = OnPretrainedEncoder(*given, start, select_backend(device), shortcuts)
    else:
        source = FromScratch(*given)
    model, tokenizer = source.model, source.tokenizer
    train, dev = (
        tokenize(clips, source.text, tokenizer, model, recipe, faults) for clips in (splits.train, splits.dev)
    )
    report_faults(faults, recipe.data)
    if not train.clips or not dev.clips:
        raise AsrError(f"{data}: too few usable utterances to train on and to validate with")
    sizes = len(train.clips), sum(clip.seconds for clip in train.clips) / 3600, len(dev.clips), model.config.vocabulary
    logger.info("%d utterances (%.1f h) to train on, %d to validate with, %d pieces", *sizes)
    train, dev = source.adapt(train, dev)
    sampler = _sampler(recipe, train, source)
    more = {"shortcuts": source.shortcuts, "model": source.described(sampler)}
    cluster.on_rank_zero(lambda: folder.begin(recipe, fingerprint, source.derived, **more))
    return Prepared(splits, source, model, train, dev, sampler)


def fit(
    prepared: Prepared, recipe: Recipe, backend: Backend, precision: str, folder: RunFolder, cluster: Cluster
) -> tuple[Trainer, Validator]:
    """Takes the steps that are left."""
    model, config, device = prepared.model, recipe.train, backend.device.type
    steps = config.steps or max(config.least_steps, math.ceil(config.epochs * len(prepared.sampler.epoch(0))))
    size = sum(parameter.numel() for parameter in model.parameters() if parameter.requires_grad) / 1e6
    logger.info(
        "%.1f M parameters to train, %d steps, %s on %d x %s", size, steps, precision, cluster.world_size, device
    )
    train_step = build_step(prepared, recipe, backend, steps, precision, cluster)
    validator = Validator(train_step, prepared.dev, cluster)
    preview = Preview(prepared.dev.clips, config.decoded_clips, prepared.source.languages, backend, cluster)
    trainer = Trainer(train_step, validator, preview, recipe, folder, cluster)
    trainer.run(prepared.train, prepared.sampler)
    cluster.all_gather(None)  # rank 0 has written its last snapshot
    return trainer, validator


def build_step(
    prepared: Prepared, recipe: Recipe, backend: Backend, steps: int, precision: str, cluster: Cluster
) -> TrainStep:
    """Moves the model to the back end's device, and returns the fastest step that it offers."""
    config, buckets = recipe.train, None
    backend.prepare_training(prepared.model)
    if backend.pads_to_buckets:
        buckets = Buckets.for_share(config.batch_seconds / cluster.world_size, config.device_seconds)
    return TrainStep(Criterion(prepared.model, recipe, prepared.train, buckets), config, steps, precision, cluster)


def _fixed_start(name: str, folder: RunFolder) -> Path:
    """The starting model is read again and again, and another run's checkpoint may change meanwhile."""
    kept = folder.path / START_FOLDER
    if not folder.checkpoint.exists():
        shutil.rmtree(kept, ignore_errors=True)
    if not kept.exists():
        if (found := locate(name)).is_dir():
            return found
        load_model(found).save(kept)
    return kept


def _sampler(recipe: Recipe, train: AsrDataset, source: ModelSource) -> BucketingSampler:
    seconds, augment = [clip.seconds for clip in train.clips], recipe.augment
    # Joined clips must fit the decoder too, and some scripts take many tokens a second.
    densest = max(len(tokens) / max(length, 0.1) for tokens, length in zip(train.tokens, seconds, strict=True))
    fitting = token_limit(source.model, train.tokenizer) / max(densest, 1.0)
    join_seconds = min(augment.join_seconds or max(seconds), fitting, source.max_seconds)
    return BucketingSampler(
        seconds,
        recipe.train.batch_seconds,
        recipe.train.seed,
        augment.speeds,
        augment.join,
        join_seconds,
        source.max_seconds,
        ClipOrder(train.clips, recipe.data.weights, recipe.train.seed).pools,
        train.prefixes,
    )


def _score(out: Path, prepared: Prepared, beam_size: int, device: torch.device, cluster: Cluster) -> dict[str, Any]:
    """With the saved model, loaded as a user would load it."""
    model, scores = ModelSet(loader_for(str(device)).load(out)), {}
    options = Options(languages=prepared.source.languages, beam_size=beam_size, verbatim=True)
    for name, utterances in prepared.splits.scored.items():
        evaluation = evaluate(model, utterances, options, cluster)
        for failure in evaluation.failures:
            logger.warning("%s", failure)
        if evaluation.scored:
            scores[name] = evaluation.summary()
            if cluster.is_rank_zero:
                evaluation.write(out / "scores" / Path(name).name)
    return scores
