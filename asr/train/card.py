"""A run's model card: its recipe, its data and its scores. It names no path, since it is made to be passed on."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import nn

from asr.data.clips import Clip
from asr.families import model_names
from asr.families.base.family import CARD_FILE
from asr.files import write_text
from asr.model.config import PretrainedFrontend
from asr.train.recipe import Recipe
from asr.train.recipe_files import recipe_toml

_CARD = """---
pipeline_tag: automatic-speech-recognition
library_name: lockstep-asr
{base}---

# {name}

A speech recognition model of {size:.1f} M parameters, trained with Lockstep {origin}, in {steps:,} steps and {minutes:.0f} minutes.

```sh
asr transcribe recording.wav --model THIS_FOLDER
```

## Data

| Split | Utterances | Hours | Speakers |
|---|---|---|---|
{data}

## Scores

With a beam of {beam}, and no language model. The dev set chose the checkpoints. Speech of another kind will have more errors.

| Split | Words | WER % (95% interval) | CER % | WER % before |
|---|---|---|---|---|
{scores}

## Recipe

```toml
{recipe}```
"""  # noqa: E501


def write_card(out: Path, recipe: Recipe, clips: Sequence[Clip], model: nn.Module, results: Mapping[str, Any]) -> None:
    recipe, before = _without_paths(recipe), results.get("before", {})
    start, data, scores = recipe.starting_model, [], []
    for corpus, name in enumerate(recipe.data.train):
        own = [clip for clip in clips if clip.corpus == corpus]
        speakers = len({clip.utterance.speaker for clip in own} - {None}) or "not known"
        data.append(f"| `{name}` | {len(own):,} | {sum(clip.seconds for clip in own) / 3600:.1f} | {speakers} |")
    for name, it in results["scores"].items():
        wer = "{:.1f} ({:.1f} to {:.1f})".format(*(100 * each for each in (it["wer"], *it["wer_interval"])))
        earlier = f"{100 * before[name]['wer']:.1f}" if name in before else ""
        scores.append(f"| `{_short(name)}` | {it['words']:,} | {wer} | {100 * it['cer']:.1f} | {earlier} |")
    card = _CARD.format(
        base=f"base_model: {json.dumps(model_names()[start])}\n" if start in model_names() else "",
        name=out.absolute().name,
        size=sum(parameter.numel() for parameter in model.parameters()) / 1e6,
        origin=f"from `{start}`" if start else "from nothing",
        steps=results["steps"],
        minutes=results["training"]["seconds"] / 60,
        data="\n".join(data),
        beam=recipe.decode.beam_size,
        scores="\n".join(scores),
        recipe=recipe_toml(recipe),
    )
    write_text(out / CARD_FILE, card)


def _without_paths(recipe: Recipe) -> Recipe:
    def shortened(config: Any, *keys: str) -> Any:
        values = {key: getattr(config, key) for key in keys}
        return replace(
            config, **{k: _short(v) if isinstance(v, str) else (*map(_short, v),) for k, v in values.items()}
        )

    model = shortened(recipe.model, "pieces")
    if isinstance(model.frontend, PretrainedFrontend):
        model = replace(model, frontend=shortened(model.frontend, "model"))
    return replace(
        recipe,
        data=replace(shortened(recipe.data, "train", "dev", "test"), mirror=type(recipe.data).mirror),
        augment=shortened(recipe.augment, "noise_folders", "reverb_folders"),
        finetune=shortened(recipe.finetune, "model"),
        model=model,
    )


def _short(name: str) -> str:
    is_hub_id = name.count("/") == 1 and name[0].isalnum() and not os.path.exists(name)
    return name if is_hub_id else Path(name).name
