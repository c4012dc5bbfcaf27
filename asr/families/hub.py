"""Finds the folder of a model, downloading it the first time. Imports no torch."""

import logging
import os
import re
from contextlib import suppress
from pathlib import Path

from asr.errors import AsrError, UsageError, cause, suggestion
from asr.families import family_for, family_of, model_names
from asr.families.base.family import INDEX_FILE, MODEL_FILE

_CONFIG_FILE, _SHARDS = "config.json", "model-*-of-*.safetensors"


def locate(model: str | os.PathLike[str]) -> Path:
    """A name, a hub id or a folder. The network is used only for a model that is not yet on this machine."""
    name, path, names = os.fspath(model), Path(model), model_names()
    if os.path.isfile(path) and path.name == MODEL_FILE:
        return path.parent
    # A folder of recordings that happens to be called "small" must not hide the model of that name.
    if os.path.isdir(path) and (name not in names or any(path.glob("*.safetensors"))):
        if not any(os.path.exists(path / file) for file in (_CONFIG_FILE, MODEL_FILE)):
            unfinished = "; its training has not finished" if os.path.exists(path / "run.json") else ""
            raise UsageError(f"{path}: not a model: it has no {MODEL_FILE}{unfinished}")
        return path
    repository = names.get(name, name)
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", repository) or (name not in names and os.path.isdir(path.parent)):
        hint = suggestion(name, names)
        raise UsageError(f"unknown model {name!r}{hint}: give a folder, a hub id, or one of {', '.join(names)}")
    return _cached(repository) or _download(name, repository)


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
        model_info(repository, revision="main", timeout=20)  # fails at once, where a download would retry for long
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise UsageError(f"unknown model {name!r}: no such folder, and no public model on the hub") from error
    except Exception as error:  # each transport under the client has exceptions of its own
        reason = f"it is not on this machine yet, and the hub cannot be reached ({cause(error)})"
        raise AsrError(f"model {name}: {reason}; connect once, or give --model a folder") from error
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
