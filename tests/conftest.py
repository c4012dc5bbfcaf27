import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings

import asr
from asr.cli.main import main

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def seeded():
    threads = torch.get_num_threads()
    torch.manual_seed(0)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("ASR_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("needs real speech: set ASR_TEST_DATA")
    return Path(folder).resolve()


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
