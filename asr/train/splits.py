"""Finds a recipe's splits under `--data`, and lists everything that is wrong with them before any training."""

import hashlib
import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

from asr.audio import SAMPLE_RATE
from asr.data.clips import Clip, measure
from asr.data.corpus import find_split, read_corpus, refuse_unreadable
from asr.data.dataset import AsrDataset
from asr.data.hold_out import hold_out
from asr.data.librispeech import fetch_subset
from asr.data.long_recordings import needs_preparing
from asr.data.shards import is_shard
from asr.data.utterance import Utterance, refuse
from asr.errors import AsrError, UsageError, quoted
from asr.model.config import LEARNED_PIECES
from asr.model.network import Network
from asr.text.tokenizer import Tokenizer
from asr.train.recipe import DataConfig, Recipe

MAX_TOKENS = 2048
_MIN_CROWDED = 20  # texts that are too long for their audio; so many are the recipe's fault, and not the rows'

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Splits:
    train: list[Clip]
    dev: list[Clip]
    scored: dict[str, list[Utterance]]  # the dev and test splits by name, for the final scores

    def fingerprint(self) -> str:
        """Tells corpora apart, wherever they are mounted."""
        digest = hashlib.sha256()
        for clip in (*self.train, *self.dev):
            digest.update(f"{clip.utterance.key}\n".encode(errors="replace"))
        return digest.hexdigest()


def download_missing(config: DataConfig, data: Path) -> None:
    for name in (*config.train, *config.dev, *config.test) if config.download else ():
        if find_split(data, name) is None:
            fetch_subset(name, data, config.mirror)


def read_splits(config: DataConfig, data: Path, faults: list[str]) -> Splits:
    if not data.exists() and not is_shard(data):  # which may be a pattern
        raise AsrError(f"{data}: no such file or folder")
    if data.is_dir() and needs_preparing(data, config.max_seconds):
        command = f"asr prepare {quoted(data)} --out corpus"
        raise UsageError(f"{data}: its recordings must first be cut into clips; run {command}, then use --data corpus")
    paths = {name: find_split(data, name) for name in (*config.train, *config.dev, *config.test)}
    missing = [name for name, path in paths.items() if path is None]
    if config.hold_out and config.train == ("train",) and len(missing) == len(paths):
        paths["train"] = data  # the user's own folder or sheet, not divided into splits
    required = config.train if config.hold_out else (*config.train, *config.dev)
    for name in (name for name in required if paths[name] is None):
        refuse_unreadable(data)
        kinds = "a folder, or files in .jsonl, .csv, .tsv, .parquet or .tar"
        raise UsageError(f"{data}: has no split called {name}; expected {kinds}")

    def clips(name: str, cache_hours: float) -> list[Clip]:
        path = paths[name]
        return measure(read_corpus(path, faults), cache_hours, faults) if path else []

    train = [
        replace(clip, corpus=corpus) if corpus else clip
        for corpus, name in enumerate(config.train)
        for clip in clips(name, config.cache_hours / len(config.train))
    ]
    for clip in (clip for clip in train if clip.seconds > config.max_seconds):
        limit = f"data.max_seconds ({config.max_seconds:g})"
        faults.append(
            f"{clip.utterance.origin}: its {clip.seconds:.1f} s of audio are over {limit}; asr prepare cuts it"
        )
    train = [clip for clip in train if clip.seconds <= config.max_seconds]
    dev = {name: clips(name, config.cache_hours) for name in config.dev if paths[name]}
    if not dev:
        train, held = hold_out(train, [clip.utterance.speaker for clip in train], config.hold_out)
        dev = {"held-out": held}
    tests = {name: clips(name, 0) for name in config.test if paths[name]}
    # A longer dev clip is cut into windows for the final score, but validation would have to take it whole.
    validating = [clip for split in dev.values() for clip in split if clip.seconds <= config.max_seconds]
    if not train or not validating:
        refuse([*faults, f"{data}: too few usable utterances to train on and to validate with"])
    scored = {name: [clip.utterance for clip in split] for name, split in (dev | tests).items() if split}
    return Splits(train, validating, scored)


def tokenize(
    clips: Sequence[Clip],
    text: Callable[[str], str],
    tokenizer: Tokenizer,
    model: Network,
    recipe: Recipe,
    faults: list[str],
) -> AsrDataset:
    """The clips with their tokens, without those whose text the model cannot emit in the time."""
    kept, transcripts, crowded = [], [], 0
    is_given = recipe.finetune.model or recipe.model.pieces not in LEARNED_PIECES  # so it may lack a letter
    limit, fastest = token_limit(model, tokenizer), max(1.0, *recipe.augment.speeds)
    for clip in clips:
        tokens = tokenizer.encode(text(clip.utterance.text)) if clip.utterance.text.strip() else []
        frames = model.encoded_frames(math.floor(clip.seconds * SAMPLE_RATE / fastest))
        needed = len(tokens) + sum(a == b for a, b in pairwise(tokens))  # a blank must part two equal tokens
        if len(tokens) > limit:
            faults.append(f"{clip.utterance.origin}: its text has {len(tokens)} tokens, over the limit of {limit}")
        elif is_given and not all(map(tokenizer.piece, tokens)):
            lacking = "".join(dict.fromkeys(c for c in text(clip.utterance.text) if not _writes(tokenizer, c)))
            faults.append(f"{clip.utterance.origin}: the model's vocabulary has no {lacking!r}")
        elif needed > frames and model.has_ctc:
            sizes = f"{needed} frames are needed, and its {clip.seconds:.2f} s give {frames}"
            faults.append(f"{clip.utterance.origin}: its text is too long for its audio: {sizes}")
            crowded += 1
        else:
            kept.append(clip)
            transcripts.append(tokens)
    if crowded > max(len(clips) / 4, _MIN_CROWDED) and not recipe.finetune.model:
        advice = "use model.frontend.kind=conv2d, or a vocabulary of longer pieces"
        raise UsageError(f"{crowded} of {len(clips)} texts have more tokens than CTC has frames; {advice}")
    return AsrDataset(kept, transcripts, tokenizer)


def _writes(tokenizer: Tokenizer, character: str) -> bool:
    return all(map(tokenizer.piece, tokenizer.encode(character)))


def token_limit(model: Network, tokenizer: Tokenizer) -> int:
    return min(MAX_TOKENS, model.max_tokens - len(tokenizer.prompt(None, "transcribe", "")))


def report_faults(faults: list[str], config: DataConfig) -> None:
    faults = list(dict.fromkeys(faults))  # a split may be named twice
    if not config.skip_bad:
        refuse(faults, "mend these, or leave them out with --set data.skip_bad=true")
    for fault in faults:
        logger.warning("left out: %s", fault)
