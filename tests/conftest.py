import json
import os
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from huggingface_hub.constants import HF_HOME

import asr
from asr.backends.cpu import compiler
from asr.backends.cpu.autotune import KernelChoice, record_path
from asr.cli.main import main
from asr.files import write_text
from tests.support import in_turns, readers_of, require, speaker_weights

with suppress(ModuleNotFoundError):  # an offline node may lack it, and the CUDA tests do not use it
    from hypothesis import settings

    settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
    settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def fixed_kernels(tmp_path_factory):
    """`auto` is fp32 here and in every child process, or an exact text would depend on the processor and on a timing.

    The faster kernels have tests that name them, and `default_path` gives what a user gets.
    """
    choice = KernelChoice("fp32", "fp32-fused", "fp32-plain", "fp32-plain")
    torch.set_num_threads(1)  # the tests run side by side, and torch's threads spin while they wait for each other
    with pytest.MonkeyPatch.context() as patch:
        # These would follow the cache folder.
        patch.setenv("HF_HOME", HF_HOME)
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        if (cache / "ms-playwright").is_dir():
            patch.setenv(
                "PLAYWRIGHT_BROWSERS_PATH", os.environ.get("PLAYWRIGHT_BROWSERS_PATH", f"{cache}/ms-playwright")
            )
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("OMP_NUM_THREADS", "1")
        write_text(record_path("auto"), json.dumps(asdict(choice)))
        yield


@pytest.fixture(scope="session")
def users_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("users-cache")


@pytest.fixture
def default_path(compiled, users_cache, monkeypatch):
    """`auto` is whatever this processor's timing picks."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(users_cache))


@pytest.fixture(autouse=True)
def seeded():
    threads = torch.get_num_threads()
    torch.manual_seed(0)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("ASR_TEST_DATA")
    require(folder and Path(folder).is_dir(), "real speech: set ASR_TEST_DATA")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def compiled():
    """Where the kernels could be built, it is a fault if they are not."""
    is_possible = compiler.instruction_flags() is not None and compiler.find_compiler()
    require(is_possible, "AVX2 or ARM's dot product, and a C compiler")
    assert compiler.library() is not None


@pytest.fixture(scope="session")
def tiny():
    return asr.load("tiny", device="cpu")


@pytest.fixture
def command(capsys):
    """Runs `asr` in this process, and returns its exit status, its output, and its lines of messages."""

    def run(*arguments):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        captured = capsys.readouterr()
        return status, captured.out, captured.err.splitlines()

    return run


@pytest.fixture(scope="session")
def speaker_model():
    require(path := speaker_weights(), "CAM++'s weights, which `make test` installs")
    return path


@pytest.fixture(scope="session")
def dialogue(real_data, tmp_path_factory):
    """Two readers, a man and a woman, with two turns each: the file, and the true turns."""
    readers = {each[0].speaker: each for each in readers_of(real_data / "librispeech/dev-clean")}
    first, second = (
        [each for each in readers[name] if 3 < each.recording().declared_seconds() < 8] for name in ("2428", "3536")
    )
    parts, turns = zip(*in_turns([first[0], second[0], first[1], second[1]]), strict=True)
    soundfile.write(path := tmp_path_factory.mktemp("dialogue") / "dialogue.flac", np.concatenate(parts), 16000)
    return path, turns
