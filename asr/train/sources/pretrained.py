"""Fine-tuning: a model to start from, transcripts in its own style, and its scores before."""

import json
import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from asr.audio import SAMPLE_RATE
from asr.cluster import Cluster
from asr.data.clips import Clip
from asr.data.dataset import AsrDataset
from asr.data.sampler import BucketingSampler
from asr.errors import AsrError, UsageError
from asr.evaluate.scoring import describe, evaluate
from asr.families import family_of, load_model
from asr.families.model_set import ModelSet
from asr.model.network import Network
from asr.recognizer import Recognizer, loader_for
from asr.text.normalise import fold
from asr.text.restyle import restyled, unstyled
from asr.train.lora import add_lora, merge_lora
from asr.train.recipe import Recipe
from asr.train.sources.languages import clip_languages
from asr.train.sources.source import ModelSource
from asr.train.splits import Splits, token_limit
from asr.train.validation import Validator
from asr.transcribe.options import Options
from asr.transcript import Transcript

logger = logging.getLogger(__name__)


class Pretrained(ModelSource):
    def __init__(
        self,
        recipe: Recipe,
        splits: Splits,
        derived: bytes | None,
        cluster: Cluster,
        start: Path,
        device: str,
        shortcuts: Mapping[str, Any] | None,
    ) -> None:
        self._recipe, self._splits, self._cluster, self._device = recipe, splits, cluster, device
        self.derived, config = derived or b"", recipe.finetune
        self._source = start
        tuned = self.load_start(self._source, shortcuts)
        if not (tuned.capabilities.fine_tunes and isinstance(tuned.module, Network)):
            raise UsageError(f"{config.model}: is {family_of(self._source).title}, which cannot be fine-tuned")
        self._tuned, self.model = tuned, tuned.module.float()
        self.tokenizer, self.max_seconds = tuned.tokenizer, self.model.encoder.stem.max_seconds
        asked = (self.tokenizer.check_language(each.strip() or None) for each in config.language.split(","))
        self.languages = list(dict.fromkeys(filter(None, asked)))
        texts = [clip.utterance.text for clip in (*splits.train, *splits.dev)]
        self._unstyled = unstyled(texts) if config.restyle and self.tokenizer.can_write("A.") else set()
        self._writable = cache(self._as_writable)
        layers = self.model.encoder.blocks
        if config.layers > len(layers):
            raise UsageError(f"finetune.layers is more than the {len(layers)} of {config.model}'s encoder")
        fixed = {*tuned.fixed_parameters(), *self.model.encoder.stem.fixed_parameters()}
        if config.layers:
            fixed |= {*self.model.encoder.stem.parameters(), *layers[: -config.layers].parameters()}
        if config.weights == "lora":
            add_lora(self.model, config.rank, fixed)
        else:
            (self.model.encoder if config.weights == "encoder" else self.model).requires_grad_()
        for parameter in self.model.parameters():
            if parameter in fixed:
                parameter.requires_grad_(False)
            else:  # a copy, apart from the mapped file
                parameter.data = parameter.data.clone()

    def text(self, transcript: str) -> str:
        return self._spelled(transcript.lower() if transcript in self._unstyled else transcript)

    def _spelled(self, text: str) -> str:
        return " ".join("".join(map(self._writable, text)).split())

    def _as_writable(self, character: str) -> str:
        """A vocabulary may lack capitals or punctuation. A letter that it lacks stays, to be reported."""
        return (
            character if self.tokenizer.can_write(character) else "'" if character in "'’" else fold(character) or " "
        )

    def adapt(self, train: AsrDataset, dev: AsrDataset) -> tuple[AsrDataset, AsrDataset]:
        try:
            start = json.loads(self.derived or json.dumps(self._restyle([*train.clips, *dev.clips])))
            main, others, texts, scores = start["language"], start.get("others", {}), start["texts"], start["scores"]
            self.languages = list(filter(None, dict.fromkeys([main, *others.values()])))
        except (ValueError, KeyError, TypeError) as error:
            raise AsrError("the run's start.json is damaged; choose another --out") from error
        # The beam and the test splits may differ on a resume.
        self._before = self._score(scores.setdefault(f"beam {self._recipe.decode.beam_size}", {}))
        self.derived = json.dumps(start, indent=1).encode()
        prefixes = {code: (*self.tokenizer.prompt(code, "transcribe", "")[1:],) for code in (main, *self.languages)}
        room = token_limit(self.model, self.tokenizer)
        least = self.max_seconds if self._tuned.pads_every_window else 0.0

        def relabelled(data: AsrDataset) -> AsrDataset:
            styled = (
                self.tokenizer.encode(self._spelled(texts[clip.utterance.key])) if clip.utterance.key in texts else []
                for clip in data.clips
            )
            tokens = [new if 0 < len(new) <= room else old for new, old in zip(styled, data.tokens, strict=True)]
            each_prefix = [prefixes[others.get(clip.utterance.key, main)] for clip in data.clips]
            return replace(data, tokens=tokens, prefixes=each_prefix, least_seconds=least)

        return relabelled(train), relabelled(dev)

    def save(self, out: Path, validator: Validator, sampler: BucketingSampler) -> dict[str, Any]:
        def write() -> None:
            merge_lora(self.model)
            weights, start = self.model.state_dict(), load_model(self._source).module.state_dict()
            blended = {name: _blend(weights[name], start[name], self._recipe.finetune.keep) for name in weights}
            self.model.load_state_dict(blended)
            self._tuned.beam_size = self._recipe.decode.beam_size
            self._tuned.save(out)

        self._cluster.on_rank_zero(write)
        return {"language": ",".join(self.languages) or None, "before": self._before}

    @cached_property
    def _starting_model(self) -> ModelSet:
        return ModelSet(loader_for(self._device).load(self._source))

    def _restyle(self, clips: Sequence[Clip]) -> dict[str, Any]:
        """What start.json holds: the main language, each other clip's, and the texts that were given a style."""
        languages: Sequence[str | None] = [next(iter(self.languages), None)] * len(clips)
        if self.tokenizer.languages:
            languages = clip_languages(clips, self.languages, self.tokenizer, self._heard_languages)
        ((main, _),), texts = Counter(languages).most_common(1), dict[str, str]()
        pairs = list(zip(clips, languages, strict=True))
        if count := sum(clip.utterance.text in self._unstyled for clip in clips):
            logger.info("giving %d transcripts the capitals and punctuation that the model hears", count)
        for language in dict.fromkeys(languages):
            plain = [clip for clip, code in pairs if code == language and clip.utterance.text in self._unstyled]
            hypotheses = [each.text for each in self._transcripts(plain, language)]
            styled = restyled([clip.utterance.text for clip in plain], hypotheses, language)
            texts |= {clip.utterance.key: text for clip, text in zip(plain, styled, strict=True)}
        others = {clip.utterance.key: code for clip, code in pairs if code != main}
        return {"language": main, "others": others, "scores": {}, "texts": texts}

    def _score(self, scores: dict[str, Any]) -> dict[str, Any]:
        """Adds the splits that `scores` lacks."""
        options = Options(languages=self.languages, beam_size=self._recipe.decode.beam_size, verbatim=True)
        for name in [name for name in self._splits.scored if name not in scores]:
            logger.info("scoring the starting model on %s", name)
            evaluation = evaluate(self._starting_model, self._splits.scored[name], options, self._cluster)
            if evaluation.scored:
                scores[name] = evaluation.summary()
                logger.info("%s, before: %s", name, describe(scores[name]))
        vars(self).pop("_starting_model", None)  # training needs the memory
        return scores

    def _heard_languages(self, clips: Sequence[Clip]) -> list[str | None]:
        return [each.language for each in self._transcripts(clips, None)]

    def _transcripts(self, clips: Sequence[Clip], language: str | None) -> list[Transcript]:
        """Greedy, with the work shared between the processes. Audio that cannot be read gives no text."""
        transcribe = partial(Recognizer(self._starting_model).transcribe_many, beam_size=1, verbatim=True)
        return self._cluster.map(lambda shard: transcribe(map(_audio, shard), language=language), clips)


def _audio(clip: Clip) -> tuple[Any, int]:
    try:
        return clip.samples(), SAMPLE_RATE
    except AsrError:  # the step that needs this clip will say so, or skip it
        return torch.zeros(0), SAMPLE_RATE


def _blend(tuned: Tensor, start: Tensor, keep: float) -> Tensor:
    """Part of the way back to the starting weights wins back more than it gives up (Wortsman et al., 2022)."""
    return tuned.cpu().lerp(start.float(), keep)
