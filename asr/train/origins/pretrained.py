"""Fine-tuning: a Whisper checkpoint to start from, transcripts in its own style, and its scores before."""

import json
import logging
import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from asr.audio import SAMPLE_RATE
from asr.checkpoint.export import save_whisper
from asr.checkpoint.hub import locate
from asr.checkpoint.stored import load_model
from asr.data.batch import Labelled
from asr.data.clips import Clip
from asr.data.plan import Plan
from asr.errors import AsrError, UsageError
from asr.text.restyle import is_unstyled, restyled
from asr.train.cluster import Cluster
from asr.train.evaluation import describe, evaluate
from asr.train.low_rank import add_low_rank, merge_low_rank
from asr.train.origins.origin import Origin
from asr.train.recipe import Recipe
from asr.train.splits import Splits
from asr.train.validation import Validator
from asr.transcribe.options import Options
from asr.transcribe.recognizer import Recognizer, load
from asr.transcribe.transcript import Transcript

_CLIPS_FOR_LANGUAGE = 48

logger = logging.getLogger(__name__)


class Pretrained(Origin):
    def __init__(self, recipe: Recipe, splits: Splits, derived: bytes | None, cluster: Cluster, device: str) -> None:
        self._recipe, self._splits, self._cluster, self._device = recipe, splits, cluster, device
        self.derived, config = derived or b"", recipe.finetune
        self._source = cluster.by_leader(lambda: locate(config.model))
        bundle = load_model(self._source)
        self.model, self.tokenizer = bundle.model.float(), bundle.tokenizer
        if self.model.config.frontend.kind != "whisper":
            raise UsageError(f"{config.model}: was trained here from scratch, and only Whisper can be fine-tuned")
        self.language = self.tokenizer.check_language(config.language or None)
        for parameter in self.model.parameters():  # a copy, apart from the mapped file
            parameter.data = parameter.data.clone()
        if config.weights == "lora":
            add_low_rank(self.model, config.rank)
        else:
            (self.model.encoder if config.weights == "encoder" else self.model).requires_grad_()
            self.model.encoder.stem.positions.requires_grad_(False)  # sinusoids, which Whisper never trained

    def text(self, transcript: str) -> str:
        return transcript.lower() if is_unstyled(transcript) else transcript

    def adapt(self, train: Labelled, dev: Labelled) -> tuple[Labelled, Labelled]:
        self.derived = self.derived or json.dumps(self._ask_starting_model([*train.clips, *dev.clips])).encode()
        try:
            stored = json.loads(self.derived)
            self.language, self._before, texts = stored["language"], stored["before"], stored["texts"]
        except (ValueError, KeyError) as error:
            raise AsrError("the run's start.json is damaged; choose another --out") from error
        prefix = self.tokenizer.prompt(self.language, "transcribe", "")[1:]
        room = self.model.decoder.positions.limit - len(prefix) - 1

        def relabelled(data: Labelled) -> Labelled:
            styled = (self.tokenizer.encode(texts[_key(clip)]) if _key(clip) in texts else [] for clip in data.clips)
            tokens = [new if 0 < len(new) <= room else old for new, old in zip(styled, data.tokens, strict=True)]
            return replace(data, tokens=tokens, prefix=prefix)

        return relabelled(train), relabelled(dev)

    def save(self, out: Path, validator: Validator, plan: Plan) -> dict[str, Any]:
        def write() -> None:
            merge_low_rank(self.model)
            weights, start = self.model.state_dict(), load_model(self._source).model.state_dict()
            blended = {name: _blend(weights[name], start[name], self._recipe.finetune.keep) for name in weights}
            save_whisper(out, self._source, blended, self._recipe.decode.beam_size)

        self._cluster.by_leader(write)
        return {"language": self.language, "before": self._before}

    def _ask_starting_model(self, clips: Sequence[Clip]) -> dict[str, Any]:
        recognizer = load(self._source, device=self._device)
        language = self.language or self._detect_language(recognizer, clips)
        options, before = Options(language=language, beam_size=self._recipe.decode.beam_size), {}
        for name, utterances in self._splits.scored.items():
            logger.info("scoring the starting model on %s", name)
            if (evaluation := evaluate(recognizer, utterances, options, self._cluster)).scored:
                before[name] = evaluation.summary()
                logger.info("%s, before: %s", name, describe(before[name]))
        unstyled = [clip for clip in clips if is_unstyled(clip.utterance.text)]
        if unstyled:
            logger.info("giving %d transcripts the capitals and punctuation that the model hears", len(unstyled))
        heard = [each.text for each in self._transcripts(recognizer, unstyled, language)]
        texts = restyled([clip.utterance.text for clip in unstyled], heard)
        return {"language": language, "before": before, "texts": dict(zip(map(_key, unstyled), texts, strict=True))}

    def _detect_language(self, recognizer: Recognizer, clips: Sequence[Clip]) -> str:
        some = random.Random(0).sample(clips, min(len(clips), _CLIPS_FOR_LANGUAGE))
        votes = Counter(each.language for each in self._transcripts(recognizer, some, None) if each.language)
        if not votes:
            raise UsageError("the model hears no speech to tell the language by; give --language")
        language, count = votes.most_common(1)[0]
        logger.info("the language is %s, by %d of %d clips; if it is not, give --language", language, count, len(some))
        return language

    def _transcripts(self, recognizer: Recognizer, clips: Sequence[Clip], language: str | None) -> list[Transcript]:
        """Greedy, with the work shared between the processes. Audio that cannot be read gives no text."""
        return self._cluster.spread(
            lambda share: recognizer.transcribe_many(map(_audio, share), language=language, beam_size=1), clips
        )


def _audio(clip: Clip) -> tuple[Any, int]:
    try:
        return clip.samples(), SAMPLE_RATE
    except AsrError:  # the step that needs this clip will say so, or skip it
        return torch.zeros(0), SAMPLE_RATE


def _key(clip: Clip) -> str:
    """The same wherever the corpus is mounted."""
    return f"{Path(clip.utterance.id).name}\t{clip.utterance.text}"


def _blend(tuned: Tensor, start: Tensor, keep: float) -> Tensor:
    """Part of the way back to the starting weights wins back more than it gives up (Wortsman et al., 2022)."""
    return tuned.cpu().lerp(start.float(), keep)
