"""`asr download`, against a stand-in for the hub on this machine."""

import errno
import hashlib
import http.server
import json
import socket
import threading
import time
from email.utils import formatdate
from pathlib import Path

import huggingface_hub
import pytest
from huggingface_hub import constants
from huggingface_hub.hf_api import api

from asr import download
from asr.errors import AsrError
from tests.support import SAMPLE

WEIGHTS = (Path(__file__).parents[1] / "promises/run-1/model.safetensors").read_bytes()
COMMIT, DIGEST = "c" * 40, hashlib.sha256(WEIGHTS).hexdigest()


class Hub(http.server.BaseHTTPRequestHandler):
    """It holds one model. Its `refusals` come first, each to a request whose path holds that text."""

    def do_GET(self):
        status, headers, body = self.answer()
        self.send_response(status)
        for name, value in {"X-Repo-Commit": COMMIT, "Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body if self.command == "GET" else b"")

    do_HEAD = do_GET

    def answer(self):
        self.server.requests.append(self.path)
        if self.server.refusals and self.server.refusals[0][0] in self.path:
            return *self.server.refusals.pop(0)[1:], b""
        if self.path.startswith("/api/models/some/model"):
            card = {"id": "some/model", "sha": COMMIT, "siblings": [{"rfilename": "model.safetensors"}]}
            return 200, {}, json.dumps(card).encode()
        if self.path.endswith("/model.safetensors"):
            return 200, {"ETag": f'"{DIGEST}"'}, WEIGHTS
        return 404, {"X-Error-Code": "RepoNotFound" if "/api/" in self.path else "EntryNotFound"}, b""

    def log_message(self, *_):
        pass


def point_at(url, monkeypatch):
    monkeypatch.setattr(constants, "ENDPOINT", url)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url + "/{repo_id}/resolve/{revision}/{filename}")
    monkeypatch.setattr(api, "endpoint", url)


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.requests, server.refusals, server.waits = [], [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        point_at(server.url, monkeypatch)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(time, "sleep", server.waits.append)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_after_it_nothing_asks_the_network(hub, command, monkeypatch, speaker_model, tmp_path):
    monkeypatch.setattr("asr.speakers.download.cache_folder", lambda: tmp_path)
    monkeypatch.setattr("asr.speakers.download.download", lambda _, to: to.write_bytes(speaker_model.read_bytes()))
    status, printed, lines = command("download", "no/such", "some/model", "speakers")
    assert status == 2 and "unknown model no/such" in lines[0]
    assert [line.partition(": ready")[0] for line in printed.splitlines()] == ["some/model", "speakers"]
    hub.requests.clear()
    monkeypatch.setattr("asr.speakers.download.download", None)
    assert command("transcribe", SAMPLE, "--model", "some/model", "--speakers", "auto")[0] == 0
    assert command("download", "some/model", "speakers")[:2] == (0, printed) and not hub.requests


@pytest.mark.parametrize(
    ("where", "status", "headers", "reason"),
    [
        ("/resolve/", 401, {"X-Error-Code": "GatedRepo"}, "is gated; accept its terms at http://127.0.0.1"),
        ("/api/", 403, {"X-Error-Code": "GatedRepo"}, "is gated"),
        ("/api/", 401, {"X-Error-Message": "Invalid credentials in Authorization header"}, "refuses your token"),
        ("/resolve/", 403, {}, "answers 403 Forbidden"),
        ("/api/", 429, {"Retry-After": "3600"}, "429 Too Many Requests, and asks to wait 60 minutes"),
        ("model.safetensors", 429, {"Retry-After": "3600"}, "asks to wait 60 minutes"),
        ("/api/", 503, {}, "503 Service Unavailable, 5 times in a row"),
        ("model.safetensors", 500, {}, "500 Internal Server Error"),
    ],
)
def test_a_refusal_is_named(hub, command, where, status, headers, reason):
    hub.refusals = [(where, status, headers)] * 200
    status, printed, lines = command("download", "some/model")
    assert (status, printed) == (1, "") and reason in lines[-1] and lines[-1].startswith("asr: model some/model: ")
    assert sum(hub.waits) < 300


@pytest.mark.parametrize("where", ["/api/", "config.json", "model.safetensors"])
@pytest.mark.parametrize("headers", [{"Retry-After": "42"}, {"RateLimit": '"api";r=0;t=42'}])
def test_it_waits_as_long_as_it_is_told_to(hub, command, monkeypatch, where, headers):
    hub.refusals = [(where, 429, headers)] * 100
    monkeypatch.setattr(time, "sleep", lambda seconds: (hub.waits.append(seconds), hub.refusals.clear()))
    status, _, lines = command("download", "some/model")
    assert status == 0 and hub.waits == [pytest.approx(42, abs=1)] and any("trying again in 4" in x for x in lines)


def test_no_network_and_a_full_disk_are_told_apart(hub, command, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", full)
    assert "hub cannot be written: No space left" in command("download", "some/model")[2][-1]
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        point_at(f"http://127.0.0.1:{unused.getsockname()[1]}", monkeypatch)
        assert "cannot be reached (Connection refused)" in command("download", "some/model")[2][-1]


def test_other_downloads_wait_too_and_give_up_on_what_is_not_there(hub, tmp_path):
    hub.refusals = [
        ("/", 429, {"Retry-After": "7"}),
        ("/", 503, {"Retry-After": formatdate(time.time() + 90, usegmt=True)}),
    ]
    download.download(f"{hub.url}/model.safetensors", tmp_path / "a")
    assert (tmp_path / "a").read_bytes() == WEIGHTS and hub.waits == [7, pytest.approx(85, abs=5)]
    with pytest.raises(AsrError, match=r"/gone: the server answers 404 Not Found$"):
        download.download(f"{hub.url}/gone", tmp_path / "b")
    assert len(hub.requests) == 4
