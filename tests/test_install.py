"""install.py's choice of torch, with the real pip and two indexes on this machine."""

import functools
import http.server
import os
import sys
import threading
import zipfile
from importlib.util import find_spec
from pathlib import Path

import pytest

import install

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a choice to make")


def write_wheel(folder, name, version, requires=""):
    folder.mkdir(parents=True, exist_ok=True)
    info = f"{name}-{version}.dist-info"
    with zipfile.ZipFile(path := folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{requires}")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")
    return path


class Indexes(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *_):
        self.server.asked.add(self.path.split("/")[1])


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """Installs a project that needs torch. Returns the version that it got, and the indexes that were asked."""
    indexes = {"pytorch": ["2.16.0+cpu"], "own": ["2.9.0+cpu", "2.13.0+cpu", "2.14.1"], "bare": ["2.9.0+cpu", "2.14.1"]}
    for index, versions in indexes.items():
        for version in versions:
            write_wheel(tmp_path / index / "torch", "torch", version)
    project = write_wheel(tmp_path, "project", "1", "Requires-Dist: torch>=2.11\n")
    install.venv.create(tmp_path / "env", symlinks=True)
    (site,) = tmp_path.glob("env/lib/*/site-packages")
    (site / "pip").symlink_to(Path(find_spec("pip").origin).parent)  # far quicker than installing it
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    own = {"PIP_CONFIG_FILE": os.devnull, "PIP_DISABLE_PIP_VERSION_CHECK": "1", "PIP_NO_CACHE_DIR": "1"}
    for name, value in (own | {"no_proxy": "127.0.0.1"}).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(install, "environment", lambda: tmp_path / "env/bin/python")

    def run(has_card, **sources):
        monkeypatch.setattr(install, "has_nvidia_card", lambda: has_card)
        for name, value in sources.items():
            monkeypatch.setenv(f"PIP_{name.upper()}", value.format(url=url))
        server.asked = set()
        install.main([str(project)])
        return next(site.glob("torch-*")).name.removeprefix("torch-").removesuffix(".dist-info"), server.asked

    with http.server.HTTPServer(("127.0.0.1", 0), functools.partial(Indexes, directory=tmp_path)) as server:
        monkeypatch.setattr(install, "CPU_INDEX", f"{(url := f'http://127.0.0.1:{server.server_port}')}/pytorch")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield run
        server.shutdown()


@pytest.mark.parametrize(
    ("sources", "expected"),
    [
        ({}, ("2.16.0+cpu", {"pytorch"})),
        ({"index_url": "{url}/own"}, ("2.13.0+cpu", {"own"})),
        ({"no_index": "1", "find_links": "{url}/own/torch/"}, ("2.13.0+cpu", {"own"})),
        ({"index_url": "{url}/bare"}, ("2.14.1", {"bare"})),
    ],
)
def test_without_a_card_it_takes_the_cpu_build_from_the_sources_that_pip_has(installed, sources, expected):
    assert installed(False, **sources) == expected


def test_a_card_gets_the_usual_build_and_a_torch_that_is_there_stays(installed):
    assert installed(True, index_url="{url}/own") == ("2.14.1", {"own"})
    assert installed(False) == ("2.14.1", set())


def test_a_driver_that_lists_no_card_is_no_card(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert not install.has_nvidia_card()
    for script, has_card in (("echo No devices were found; exit 6", False), ("echo GPU 0: NVIDIA L4", True)):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
        assert install.has_nvidia_card() == has_card
