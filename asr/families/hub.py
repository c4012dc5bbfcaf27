"""Finds the folder of a model, downloading it the first time. Imports no torch."""

import fnmatch
import logging
import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path

from asr.errors import AsrError, UsageError, suggestion
from asr.families import AUTO, ROLES, family_for, family_of, model_names
from asr.families.base.family import CHECKPOINT_FILE, INDEX_FILE, MODEL_FILE, RUN_FILE
from asr.families.hub_client import Repository

_CONFIG_FILE, _SHARDS = "config.json", "model-*-of-*.safetensors"
_PICKLES = (".pt", ".pth", ".bin", ".ckpt")


def locate(model: str | os.PathLike[str]) -> Path:
    """From a name, a hub id, a folder or a run's checkpoint: the model's folder, or that checkpoint.

    The network is used only for a model that is not yet on this machine.
    """
    name, path, names = os.fspath(model), Path(model), model_names()
    if os.path.isfile(path) and path.name == MODEL_FILE:
        return path.parent
    if os.path.isfile(path) and path.suffix == ".safetensors":
        run_of(path)
        return path
    # A folder of recordings that happens to be called "small" must not hide the model of that name.
    if os.path.isdir(path) and (name not in names or any(path.glob("*.safetensors"))):
        _check_layout(name, os.listdir(path))
        if not any(os.path.exists(path / file) for file in (_CONFIG_FILE, MODEL_FILE)):
            if os.path.exists(path / CHECKPOINT_FILE):
                return locate(path / CHECKPOINT_FILE)
            unfinished = "; its training has saved nothing yet" if os.path.exists(path / RUN_FILE) else ""
            raise UsageError(f"{path}: not a model: it has no {MODEL_FILE}{unfinished}")
        return path
    if os.path.isfile(path) and path.suffix in _PICKLES:
        _check_layout(name, ["model.pt"])
    repository = names.get(name, name)
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", repository) or (name not in names and os.path.isdir(path.parent)):
        hint = suggestion(name, [AUTO, *names])
        raise UsageError(f"unknown model {name!r}{hint}: give a folder, a hub id, or one of {', '.join(names)}")
    source = Repository(repository, f"model {name}")
    source.clear_partial_downloads()
    return _cached(source) or _download(name, source)


def run_of(checkpoint: Path) -> Path:
    for folder in checkpoint.absolute().parents[:2]:
        if os.path.isfile(folder / RUN_FILE):
            return folder
    raise UsageError(f"{checkpoint}: a model's file must be called {MODEL_FILE}, and a checkpoint must be in its run")


def is_here(name: str) -> bool:
    """Whether a published model needs no download."""
    if name == AUTO:
        return is_here(ROLES["main"][0]) and is_here(ROLES["light"][0])
    return _cached(Repository(model_names().get(name, name), name)) is not None


def borrow(file: str, repositories: Sequence[str], borrower: Path) -> Path:
    """A file that all those repositories have: from one that is on this machine, or else downloaded."""
    lenders = [Repository(each, each) for each in repositories]
    for path in (folder / file for lender in lenders for folder in lender.snapshots()):
        if path.is_file():
            return path
    logging.getLogger("asr").info("%s has no %s; downloading that of %s, once", borrower, file, repositories[0])
    try:
        if file in lenders[0].file_names() and (downloaded := lenders[0].download(file)):
            return downloaded
        raise AsrError("the hub lacks it too")
    except AsrError as error:
        raise AsrError(f"{borrower}: has no {file}; copy that of {repositories[0]} into it ({error})") from error


def _check_layout(name: str, files: Collection[str]) -> None:
    """Says what to do with weights in a form that is not read here."""
    if MODEL_FILE in files or INDEX_FILE in files:
        return
    if "model.bin" in files:
        advice = "give the model that it was converted from, by its name (such as small), hub id or folder"
        raise UsageError(f"{name}: is in CTranslate2's layout; {advice}")
    if any(file.startswith("pytorch_model") or file == "model.pt" for file in files):
        advice = "give a published model by its name, or save yours as safetensors with transformers' save_pretrained"
        raise UsageError(f"{name}: has only pickled weights, which are never loaded; {advice}")


def _cached(repository: Repository) -> Path | None:
    """The folder of a whole download. Another program may have begun a later revision, or asked for one by name."""

    def is_whole(folder: Path) -> bool:
        shards = [each for each in folder.glob(_SHARDS) if each.is_file()]
        has_shards = shards and (folder / INDEX_FILE).is_file() and shards[0].stem.endswith(f"-{len(shards):05}")
        if not (((folder / MODEL_FILE).is_file() or has_shards) and repository.is_settled(folder, _CONFIG_FILE)):
            return False
        return all(repository.is_settled(folder, file) for file in family_of(folder).files)

    return next(filter(is_whole, repository.snapshots()), None)


def _download(name: str, repository: Repository) -> Path:
    _check_layout(name, files := repository.file_names())
    weights = [MODEL_FILE] if MODEL_FILE in files else [INDEX_FILE, *fnmatch.filter(files, _SHARDS)]
    size = sum(repository.size(file) for file in weights if file in files)
    stated = "" if size < 1e6 else f" ({size / 1e6:.0f} MB)" if size < 1e9 else f" ({size / 1e9:.1f} GB)"
    logging.getLogger("asr").info("downloading %s%s, once", repository.id, stated)
    family = family_for(repository.download(_CONFIG_FILE), name)
    for file in (*family.files, *(each for each in family.optional_files if each in files), *weights):
        repository.download(file)
    if (folder := _cached(repository)) is None:
        raise AsrError(f"model {name}: has no {MODEL_FILE} on the hub, and no whole set of shards")
    return folder
