import json
import os
import re
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httpx
import numpy as np
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from asr.output.formats import word_fields
from asr.serve.registry import ModelRegistry
from tests.support import SAMPLE, sample_audio, words_of

PATHS = ["/", "/config", "/theme.css", "/lockstep/live.js", "/lockstep/sample.flac", "/v1/models", "/metrics"]


def chunk(number, samples):
    return number.to_bytes(4, "little") + (samples * 32767).astype("<i2").tobytes()


def streamed(url, *messages, rate=16000, **settings):
    with connect(url, proxy=None) as live:
        for message in (json.dumps({"rate": rate, **settings}), *messages):
            live.send(message)
        *updates, last = map(json.loads, live)
        return last | {"text": "".join(word["word"] for each in updates for word in each.get("words", ()))}


def post(app, route, content=None, **fields):
    files = {"file": ("a.flac", SAMPLE.read_bytes() if content is None else content)}
    return httpx.post(f"{app.url}/lockstep/{route}", files=files, data=fields, timeout=60)


def test_the_password_covers_every_route_and_the_socket(serve):
    app = serve("s3same")
    assert {httpx.get(app.url + path).status_code for path in PATHS} == {post(app, "transcribe").status_code} == {401}
    wrong = httpx.get(app.url, auth=("a", "wrong"))
    assert (wrong.status_code, wrong.headers["content-type"][:9]) == (401, "text/html") and "Try again" in wrong.text
    assert wrong.headers["www-authenticate"].startswith("Basic")
    with pytest.raises(InvalidStatus):
        connect(app.live, proxy=None).__enter__()
    assert {httpx.get(app.url + path, auth=("", "s3same")).status_code for path in PATHS} == {200}
    cookie = httpx.get(app.url, auth=("", "s3same")).headers["set-cookie"]
    assert "HttpOnly" in cookie and "s3same" not in cookie
    with connect(app.live, proxy=None, additional_headers={"Cookie": cookie.split(";")[0]}) as live:
        assert live.response.status_code == 101


def test_other_sites_and_gradios_own_file_routes_are_shut_out(serve):
    app = serve()
    for origin in ("http://other.invalid", "null", "http://127.0.0.1:1"):
        assert httpx.post(f"{app.url}/lockstep/transcribe", headers={"Origin": origin}).status_code == 403
        with pytest.raises(InvalidStatus):
            connect(app.live, origin=origin, proxy=None)
    assert httpx.get(app.url, headers={"Host": "other.invalid"}).status_code == 403
    assert httpx.post(f"{app.url}/gradio_api/upload", files={"files": b"a"}).status_code == 404
    assert httpx.get(f"{app.url}/gradio_api/file={SAMPLE}").status_code == 404


def test_visitors_reach_only_the_listed_models_and_never_see_a_path(serve, tmp_path):
    app = serve()
    for model in ("base", str(tmp_path)):
        assert "has no model" in post(app, "transcribe", model=model).json()["error"]["message"]
        assert "has no model" in streamed(app.live, model=model)["error"]
    folders = [tmp_path / parent / "tiny" for parent in "ab"]
    for folder in folders:
        folder.mkdir(parents=True)
    assert ModelRegistry(["tiny", *map(str, folders)], None).labels == ["tiny", "tiny-2", "tiny-3"]


def text_of(answer):
    rows = (json.loads(line) for line in answer.text.splitlines())
    return "".join(
        word["word"] for row in rows for each in row.get("result", row)["segments"] for word in each["words"]
    )


def test_an_upload_leaves_no_file(serve, tmp_path, monkeypatch):
    app = serve()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    answer = post(app, "transcribe", SAMPLE.read_bytes() + bytes(2 << 20))
    assert "morning train" in text_of(answer) and not list(tmp_path.iterdir())
    assert not [link for link in Path("/proc/self/fd").glob("*") if str(tmp_path) in os.path.realpath(link)]


@pytest.mark.parametrize(
    ("route", "fields", "reason"),
    [
        ("transcribe", {"language": "xx"}, "unknown language"),
        ("retime", {"text": " "}, "no words"),
        ("picture", {"start": "nan", "end": "2", "text": "a"}, "must be a number"),
        ("picture", {"start": "3", "end": "2", "text": "a"}, "must end after"),
        ("transcribe", {"known": '[{"word": 1}]'}, "not a JSON list of words"),
        ("picture", {"start": "50", "end": "52", "text": "a"}, "too little audio"),
    ],
)
def test_a_bad_field_gets_its_reason(serve, route, fields, reason):
    assert reason in post(serve(), route, **fields).text


def test_a_stream_that_breaks_a_rule_is_told_so_and_keeps_its_words(serve):
    app, speech = serve(idle_seconds=1, backlog_seconds=20), chunk(0, sample_audio()[:56000])
    for then, reason in (
        ([chunk(2, np.zeros(9))], "chunk 1"),
        ([chunk(1, np.zeros(400_000))], "behind"),
        ([], "no audio"),
    ):
        last = streamed(app.live, speech, *then, language="en")
        assert reason in last["error"] and "late" in last["text"]
    assert "rate" in streamed(app.live, rate=7)["error"]


@pytest.mark.parametrize("error", [-0.3, 0.3])
def test_going_on_after_any_word_neither_loses_nor_repeats_one(serve, tiny, error):
    """The `error` is that of a live word's end."""
    app, words = serve(), words_of(tiny.transcribe(SAMPLE, language="en"))
    for count in (3, 10, 17, len(words)):
        known = [word_fields(each) for each in words[:count]]
        known[-1]["end"] = max(known[-1]["start"], known[-1]["end"] + error)
        fields, rest = {"known": json.dumps(known), "language": "en"}, "".join(each.word for each in words[count:])
        assert text_of(post(app, "transcribe", **fields)) == rest
        live = streamed(app.live, chunk(0, sample_audio()), "stop", **fields)["text"]
        assert re.findall(r"\w+", live)[:3] == re.findall(r"\w+", rest)[:3]


def test_requests_past_the_limits_are_refused(serve):
    app = serve(requests=1, hours=0.001, idle_seconds=2)
    assert post(app, "transcribe").status_code == 413
    with socket.create_connection(("127.0.0.1", httpx.URL(app.url).port)) as stalled:
        form = "Content-Type: multipart/form-data; boundary=b\r\nContent-Length: 99"
        stalled.sendall(f"POST /lockstep/transcribe HTTP/1.1\r\nHost: localhost\r\n{form}\r\n\r\n".encode())
        time.sleep(0.3)
        assert post(app, "transcribe").status_code == 429 and b"408" in stalled.recv(100)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_the_launcher_serves_https_on_loopback_and_stops_cleanly(tiny, tmp_path):
    names = "-subj /CN=test -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    subprocess.run(f"openssl req -x509 -nodes -newkey rsa:2048 {names}".split(), cwd=tmp_path, check=True)
    flags = ["--port", "0", "--model", "tiny", "--tls-cert", "cert.pem", "--tls-key", "key.pem"]
    launcher = [sys.executable, Path(__file__).parents[2] / "app.py", *flags]
    with subprocess.Popen(launcher, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
        try:
            (url,) = re.findall(r"https://127\.0\.0\.1:\d+", process.stderr.readline())
            trusted = ssl.create_default_context(cafile=tmp_path / "cert.pem")
            assert httpx.get(f"{url}/config", verify=trusted).json()["analytics_enabled"] is False
        finally:
            process.send_signal(signal.SIGINT)
        assert process.stderr.read() == "" and process.wait() == 0


def test_wrong_use_of_the_command_gets_one_line(command, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for flags, reason in (
            (["--port", taken.getsockname()[1]], "cannot listen"),
            (["--tls-cert", SAMPLE], "not a PEM certificate"),
            (["--tls-key", SAMPLE], "needs --tls-cert"),
            (["--password", ""], "empty"),
            (["--allow-origin", "*"], "the address of one site"),
            (["--port", 0, "--model", "huge"], "unknown model"),
        ):
            status, _, (line,) = command("app", *flags)
            assert status == 2 and reason in line
