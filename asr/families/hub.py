"""Finds the folder of a model, downloading it the first time. Imports no torch."""

import logging
import os
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

from asr.errors import AsrError, UsageError, cause, suggestion
from asr.families import family_for, family_of, model_names
from asr.families.base.family import INDEX_FILE, MODEL_FILE

_CONFIG_FILE, _SHARDS = "config.json", "model-*-of-*.safetensors"
_PICKLES = (".pt", ".pth", ".bin", ".ckpt")


def locate(model: str | os.PathLike[str]) -> Path:
    """A name, a hub id or a folder. The network is used only for a model that is not yet on this machine."""
    name, path, names = os.fspath(model), Path(model), model_names()
    if os.path.isfile(path) and path.name == MODEL_FILE:
        return path.parent
    # A folder of recordings that happens to be called "small" must not hide the model of that name.
    if os.path.isdir(path) and (name not in names or any(path.glob("*.safetensors"))):
        _check_layout(name, os.listdir(path))
        if not any(os.path.exists(path / file) for file in (_CONFIG_FILE, MODEL_FILE)):
            unfinished = "; its training has not finished" if os.path.exists(path / "run.json") else ""
            raise UsageError(f"{path}: not a model: it has no {MODEL_FILE}{unfinished}")
        return path
    if os.path.isfile(path) and path.suffix in _PICKLES:
        _check_layout(name, ["model.pt"])
    repository = names.get(name, name)
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", repository) or (name not in names and os.path.isdir(path.parent)):
        hint = suggestion(name, names)
        raise UsageError(f"unknown model {name!r}{hint}: give a folder, a hub id, or one of {', '.join(names)}")
    _clear_partial_downloads(repository)
    return _cached(repository) or _download(name, repository)


def is_here(name: str) -> bool:
    """Whether a published model needs no download."""
    return _cached(model_names().get(name, name)) is not None


def borrow(file: str, repositories: Sequence[str], borrower: Path) -> Path:
    """A file that all those repositories have: from one that is on this machine, or else downloaded."""
    from huggingface_hub import hf_hub_download, model_info, try_to_load_from_cache

    for repository in repositories:
        if isinstance(path := try_to_load_from_cache(repository, file), str):
            return Path(path)
    logging.getLogger("asr").info("%s has no %s; downloading that of %s, once", borrower, file, repositories[0])
    try:
        model_info(repositories[0], revision="main", timeout=20)
        return Path(hf_hub_download(repositories[0], file))
    except Exception as error:
        raise AsrError(f"{borrower}: has no {file}; copy that of {repositories[0]} into it ({cause(error)})") from error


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


def _clear_partial_downloads(repository: str) -> None:
    """A download that was killed leaves its file for good. One that is still running holds the file's lock."""
    from filelock import FileLock
    from huggingface_hub.constants import HF_HUB_CACHE

    cache, folder = Path(HF_HUB_CACHE), f"models--{repository.replace('/', '--')}"
    with suppress(OSError):
        for path in (cache / folder / "blobs").glob("*.incomplete"):
            lock = cache / ".locks" / folder / f"{path.name.partition('.')[0]}.lock"
            with suppress(OSError), FileLock(lock, timeout=0):
                path.unlink()


def _cached(repository: str) -> Path | None:
    """The folder of a whole download."""
    from huggingface_hub import errors, try_to_load_from_cache

    def look_up(file: str) -> object:
        """A path, a marker for a file that the repository is known to lack, or None."""
        with suppress(errors.HFValidationError, OSError):
            return try_to_load_from_cache(repository, file)
        return None

    weights = [Path(path) for path in map(look_up, (MODEL_FILE, INDEX_FILE)) if isinstance(path, str)]
    if not weights or look_up(_CONFIG_FILE) is None:
        return None
    folder, shards = weights[0].parent, list(weights[0].parent.glob(_SHARDS))
    has_weights = weights[0].name == MODEL_FILE or (shards and len(shards) == int(shards[0].stem.split("-")[-1]))
    return folder if has_weights and None not in map(look_up, family_of(folder).files) else None


def _download(name: str, repository: str) -> Path:
    from huggingface_hub import errors, hf_hub_download, model_info, snapshot_download

    def fetch(file: str) -> Path | None:
        """By itself, so that the cache notes a file that the repository lacks."""
        with suppress(errors.RemoteEntryNotFoundError):
            return Path(hf_hub_download(repository, file))
        return None

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)  # its retries would bury our one line
    try:
        card = model_info(repository, revision="main", timeout=20)  # fails at once, where a download would retry
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise UsageError(f"unknown model {name!r}: no such folder, and no public model on the hub") from error
    except Exception as error:  # each transport under the client has exceptions of its own
        reason = f"it is not on this machine yet, and the hub cannot be reached ({cause(error)})"
        raise AsrError(f"model {name}: {reason}; connect once, or give --model a folder") from error
    _check_layout(name, [each.rfilename for each in card.siblings or ()])
    logging.getLogger("asr").info("downloading %s, once", repository)
    try:
        family = family_for(fetch(_CONFIG_FILE), name)
        for file in family.files:
            fetch(file)
        rest = [*family.optional_files, MODEL_FILE, INDEX_FILE, _SHARDS]
        return Path(snapshot_download(repository, allow_patterns=rest))
    except AsrError:
        raise
    except Exception as error:
        raise AsrError(f"model {name}: the download failed: {cause(error)}") from error
