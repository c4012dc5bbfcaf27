"""A run's checkpoint as a model. It holds only the trained weights, so the rest comes from the run's folder."""

import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import Tensor

from asr.errors import AsrError, cause
from asr.families import load_model
from asr.families.base.family import CHECKPOINT_FILE, RUN_FILE, START_FOLDER, VOCABULARY_FILE
from asr.families.base.model import SpeechModel
from asr.families.hub import locate, run_of
from asr.families.native.build import build_network, on_pretrained
from asr.families.native.model import DecodingDefaults, native_model
from asr.families.native.tokenizer import PieceTokenizer
from asr.files import read_json
from asr.model.config import ModelConfig, PretrainedFrontend
from asr.model.network import Network
from asr.schema import parse
from asr.tensor_files import load_tensors

logger = logging.getLogger(__name__)


def load_checkpoint(path: Path) -> SpeechModel:
    folder = run_of(path)
    tensors, header = load_tensors(path, "checkpoint", "snapshot")
    # Copies, since the run will replace the file, and Windows cannot replace one that is mapped.
    weights = {
        key.removeprefix("model:"): it.clone() for key, it in tensors.items() if not key.startswith("optimiser:")
    }
    run = read_json(folder / RUN_FILE)
    if (folder / START_FOLDER).exists():  # also if the run has been moved
        run["model"]["start"] = folder / START_FOLDER
    try:
        model = _fine_tuned(run, weights) if run["recipe"]["finetune"]["model"] else _own(run, folder)
        unknown = model.module.float().load_state_dict(weights, strict=False, assign=True).unexpected_keys
        model.beam_size, model.weight_files = run["recipe"]["decode"]["beam_size"], ()
    except (KeyError, TypeError, RuntimeError) as error:
        raise AsrError(f"{path}: does not fit the run in {folder}: {cause(error)}") from error
    if unknown:
        raise AsrError(f"{path}: does not fit the run in {folder}, which has no {unknown[0]}")
    if path.name == CHECKPOINT_FILE:
        logger.info("using the weights of step %d of the run in %s", header["step"], path.parent)
    model.module.eval().requires_grad_(False)
    return model


def _own(run: Mapping[str, Any], folder: Path) -> SpeechModel:
    recipe, described, tokenizer = run["recipe"], run.get("model", {}), PieceTokenizer.read(folder / VOCABULARY_FILE)
    config = replace(parse(ModelConfig, described.get("config", recipe["model"])), vocabulary=tokenizer.size)
    window = described.get("window", recipe["data"]["max_seconds"])
    defaults = DecodingDefaults(ctc_weight=recipe["decode"]["ctc_weight"], max_seconds=window)
    if not isinstance(config.frontend, PretrainedFrontend):
        return native_model(build_network(config), tokenizer, defaults, None)
    start = _start(run, config.frontend.model)
    assert isinstance(start.module, Network)
    return native_model(on_pretrained(config, start.module), tokenizer, defaults, start.description)


def _fine_tuned(run: Mapping[str, Any], weights: dict[str, Tensor]) -> SpeechModel:
    """The starting model. `weights` become those that the run would save if it ended now."""
    config = run["recipe"]["finetune"]
    model = _start(run, config["model"])
    start = model.module.state_dict()
    for layer in [name.removesuffix(".up") for name in weights if name.endswith(".up")]:  # LoRA
        correction = weights.pop(f"{layer}.up") @ weights.pop(f"{layer}.down")
        weights[f"{layer}.weight"] = start[f"{layer}.weight"] + correction
    weights |= {name: weight.lerp(start[name].float(), config["keep"]) for name, weight in weights.items()}
    return model


def _start(run: Mapping[str, Any], name: str) -> SpeechModel:
    """Where it was when the run began, since a path in the recipe counts from the folder that the run was begun in."""
    known = run.get("model", {}).get("start")
    model = load_model(Path(known) if known and Path(known).exists() else locate(name))
    model.restore_training_shortcuts(run.get("shortcuts", {}))
    return model
