import os
import re
import shutil
import socket
import threading
import time
from contextlib import ExitStack
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
import soxr

from asr.serve.limits import Limits
from asr.serve.registry import ModelRegistry
from asr.transcribe.decode import WindowDecoder
from asr.transcribe.options import Options
from asr.web.server import build_server
from asr.web.service import Service
from tests.support import sample_audio


@pytest.fixture
def serve(tiny):
    """Starts the app in this process, on a free loopback port, with one model under the name `tiny`."""

    def start(password=None, tls=None, speaker_model=None, model=tiny, origins=(), port=0, **limits):
        listener = stack.enter_context(socket.create_server(("127.0.0.1", port)))
        registry = ModelRegistry(["tiny"], lambda _: model._models)
        service = Service(registry, Options(), Limits(**limits), speaker_model=speaker_model)
        server = build_server(service, listener, password, tls, origins)
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        stack.callback(thread.join)
        stack.callback(setattr, server, "should_exit", True)
        while thread.is_alive() and not server.started:
            time.sleep(0.01)
        host = f"127.0.0.1:{listener.getsockname()[1]}"
        addresses = {"url": f"http{'s' * bool(tls)}://{host}", "live": f"ws://{host}/lockstep/live"}
        return SimpleNamespace(
            **addresses,
            port=listener.getsockname()[1],
            service=service,
            signal=lambda number: server.handle_exit(number, None),
            join=thread.join,
        )

    with ExitStack() as stack:
        yield start


@pytest.fixture
def visit(tmp_path):
    """Opens the app in a Chromium of its own, whose microphone plays `speech` once. No page may go to another host."""
    from playwright.sync_api import expect, sync_playwright

    def open_page(url, speech=None, microphone="accept", **context):
        flags = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
        if microphone:
            path = tmp_path / f"microphone-{len(problems)}.wav"
            audio = soxr.resample(sample_audio() if speech is None else speech, 16000, 48000)
            soundfile.write(path, np.pad(audio, (24000, 0)), 48000)
            flags += ["--use-fake-device-for-media-stream", f"--use-file-for-fake-audio-capture={path}%noloop"]
        flags += ["--use-fake-ui-for-media-stream" + "=deny" * (microphone == "deny")]
        program = os.environ.get("ASR_TEST_CHROMIUM") or shutil.which("chromium") or playwright.chromium.executable_path
        browser = stack.enter_context(playwright.chromium.launch(executable_path=program, args=flags))
        page, found = browser.new_context(**context).new_page(), []
        problems.append(found)
        page.on("pageerror", lambda error: found.append(str(error)))
        page.on("console", lambda line: re.search("Security Policy|TypeError", line.text) and found.append(line.text))
        page.on("request", lambda asked: asked.url.startswith((url, "blob:", "data:")) or found.append(asked.url))
        page.goto(url)
        expect(page.locator("#live [data-ready]")).to_be_visible()
        expect(page.locator("#settings [data-ready]")).to_be_visible()
        return page

    problems = []
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright, ExitStack() as stack:
        yield open_page
    assert not any(problems)


@pytest.fixture
def gate(monkeypatch):
    """Once `free` decodes have been made, the next sets `reached`, and waits for `opened`."""
    state, decode = SimpleNamespace(free=0, reached=threading.Event(), opened=threading.Event()), WindowDecoder.decode

    def gated(*given, **named):
        state.free -= 1
        if state.free < 0:
            state.reached.set()
            assert state.opened.wait(120)
        return decode(*given, **named)

    monkeypatch.setattr(WindowDecoder, "decode", gated)
    yield state
    state.opened.set()
