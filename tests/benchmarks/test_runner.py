import inspect
import json
import pkgutil
from importlib import import_module

import numpy as np
import pytest

from benchmarks import __main__ as runner
from benchmarks import measures
from benchmarks.scoring import errors
from benchmarks.speech import Speech
from benchmarks.tables import PAGES, RESULTS, with_tables


def test_the_manual_shows_every_kept_result_as_it_is():
    pages = [path.read_text() for path in PAGES]
    assert list(map(with_tables, pages)) == pages
    for path in RESULTS.iterdir():
        result = json.loads(path.read_text())
        assert f"<!-- table {path.stem} -->" in "".join(pages) and result["is_finished"]
        assert "dirty" not in result["commit"]


def test_every_setting_of_every_measurement_can_be_a_flag():
    for module in pkgutil.iter_modules(measures.__path__):
        _, *settings = inspect.signature(
            import_module(f"benchmarks.measures.{module.name}").measure
        ).parameters.values()
        assert all(type(each.default) in (int, float, str, tuple) for each in settings)


def test_rows_are_kept_with_their_command_even_if_a_later_one_fails(tmp_path, monkeypatch):
    def measure(bench, models=("base",), minutes=1.0):
        yield {"Model": models[1], "Threads": bench.threads}
        raise OSError

    monkeypatch.setattr("benchmarks.measures.live.measure", measure)
    with pytest.raises(OSError):
        runner.main(["live", "--models", "a", "b", "--data", "secret", "--out", str(tmp_path / "live.json")])
    result = json.loads((tmp_path / "live.json").read_text())
    assert result["rows"] == [{"Model": "b", "Threads": 2}] and not result["is_finished"]
    assert result["command"] == "python -m benchmarks live --models a b" and "cores" in result["machine"]


def test_an_error_goes_to_the_utterance_that_it_falls_in():
    speech = [Speech(np.zeros(0), ["red green blue", "cat dog"]), Speech(np.zeros(0), [""])]
    assert errors(speech, ["red blue cat cow dog hen", "noise"]).tolist() == [[1, 2, 1], [3, 2, 0]]
