"""What an operator of the server relies on."""

import json
import logging
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import httpx
import numpy as np
import openai
import pysubs2
import pytest
from prometheus_client.parser import text_string_to_metric_families
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from asr.errors import AsrError, OutOfMemory, Overflow
from asr.serve.listener import checked_origin
from asr.serve.prompts import rare_words
from asr.transcribe.decode import WindowDecoder
from asr.transcribe.speakers import SpeakerLabeller
from tests.support import SAMPLE, SAMPLE_TEXT, sample_audio, word_errors
from tests.web.test_openai import as_wav, client, transcribed


def raising(error):
    def fail(*_, **__):
        raise error

    return fail


def test_health_metrics_and_a_log_line_without_the_visitors_words(serve, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("asr"), "propagate", False)
    monkeypatch.setattr(logging.getLogger("asr"), "handlers", [caplog.handler])
    caplog.set_level(logging.INFO, "asr")
    app = serve("sesame")
    assert httpx.get(f"{app.url}/health").json() == {"status": "ok"}
    transcribed(app, "sesame", prompt="A secret.", extra_query={"q": "secret"})
    httpx.get(f"{app.url}/v1/new%0Aline", auth=("", "sesame"))
    families = text_string_to_metric_families(httpx.get(f"{app.url}/metrics", auth=("", "sesame")).text)
    values = {(it.name, *it.labels.values()): it.value for family in families for it in family.samples}
    assert values["lockstep_requests_total", "/v1/audio/transcriptions", "200"] == 1
    assert values["lockstep_requests_total", "other", "404"] == 1 and values["lockstep_in_use", "requests"] == 0
    assert values["lockstep_audio_seconds_total", "file"] == pytest.approx(len(sample_audio()) / 16000)
    lines = [each.getMessage() for each in caplog.records if each.name == "asr"]
    assert [line.split()[1:5] for line in lines[1:3]] == [
        ["127.0.0.1", "POST", "/v1/audio/transcriptions", "200"],
        ["127.0.0.1", "GET", "/v1/new%0Aline", "404"],
    ]
    assert not [word for word in ("secret", "train", "sesame", "sample") if word in "".join(lines)]


def test_sigterm_lets_a_running_request_finish_and_refuses_new_ones(serve, gate):
    app = serve(grace_seconds=100)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(transcribed, app)
        assert gate.reached.wait(60)
        app.signal(signal.SIGTERM)
        with pytest.raises(openai.InternalServerError, match="is stopping") as refused:
            transcribed(app)
        with pytest.raises(InvalidStatus, match="503"):
            connect(app.live, proxy=None)
        assert refused.value.status_code == httpx.get(f"{app.url}/health").status_code == 503
        gate.opened.set()
        assert word_errors(SAMPLE_TEXT, running.result().text) == 0
    app.join(60)
    with pytest.raises(httpx.ConnectError):
        httpx.get(f"{app.url}/health")


def test_a_request_that_outlasts_the_grace_gets_a_503(serve, gate):
    app = serve(grace_seconds=0.2)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(transcribed, app)
        assert gate.reached.wait(60)
        app.signal(signal.SIGTERM)
        assert running.exception(60).status_code == 503
        gate.opened.set()


def test_only_a_listed_origin_is_let_in_and_it_still_needs_the_password(serve):
    origin = checked_origin("HTTPS://Front.invalid:443/app/")
    app = serve("sesame", origins=[origin])
    asking = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization"}
    route, realtime = f"{app.url}/v1/models", app.live.replace("lockstep/live", "v1/realtime")
    assert origin == "https://front.invalid"
    assert httpx.options(route, headers={"Origin": origin, **asking}).status_code == 200
    for key, status in (("sesame", 200), ("wrong", 401)):
        answer = httpx.get(route, headers={"Origin": origin, "Authorization": f"Bearer {key}"})
        assert (answer.status_code, answer.headers["access-control-allow-origin"]) == (status, origin)
    other = httpx.get(route, headers={"Origin": "https://other.invalid", "Authorization": "Bearer sesame"})
    assert other.status_code == 403 and "access-control-allow-origin" not in other.headers
    with connect(
        realtime, origin=origin, subprotocols=["realtime", "openai-insecure-api-key.sesame"], proxy=None
    ) as it:
        assert it.subprotocol == "realtime" and json.loads(it.recv())["type"] == "session.created"
    with pytest.raises(InvalidStatus):
        connect(realtime, origin=origin, subprotocols=["realtime", "openai-insecure-api-key.wrong"], proxy=None)


def test_a_model_without_a_decoders_prompt_takes_its_rare_words_and_is_named(serve, tiny, monkeypatch):
    unable = replace(tiny._model.capabilities, takes_prompt=False, takes_temperature=False)
    monkeypatch.setattr(tiny._model, "capabilities", unable)
    create = client(serve()).audio.transcriptions.with_raw_response.create
    answer = create(model="whisper-1", file=SAMPLE, prompt="Nobody saw the STATION.", temperature=0.4)
    assert "the STATION" in answer.parse().text
    assert answer.parse().model == answer.headers["Lockstep-Model"] == tiny._model.name


def test_the_rare_words_of_a_prompt(tiny):
    prompt = "Hello, this is Siobhan's talk on C++ and GPT-4. The drug was hydroxychloroquine. It cost 25 dollars."
    assert rare_words(prompt, tiny._model.tokenizer) == ["Siobhan", "C++", "GPT-4", "hydroxychloroquine"]


@pytest.mark.slow
def test_a_long_wait_is_not_silent_in_any_format(serve, gate, real_data):
    api = client(serve(silent_seconds=0.3)).with_options(timeout=httpx.Timeout(60, read=5))
    asked = {form: {"response_format": form} for form in ("json", "text", "srt", "vtt")}
    asked |= {
        "stream": {"stream": True},
        "cut": {"response_format": "text", "file": real_data / "inputs/truncated.flac"},
    }

    def answer(fields):
        found = api.audio.transcriptions.create(**{"model": "whisper-1", "file": SAMPLE} | fields)
        return [*found][-1] if "stream" in fields else found

    with ThreadPoolExecutor(len(asked)) as pool:
        running = {name: pool.submit(answer, fields) for name, fields in asked.items()}
        gate.opened.wait(7)
        gate.opened.set()
    found = {name: each.result() for name, each in running.items()}
    subtitles = [" ".join(cue.plaintext for cue in pysubs2.SSAFile.from_string(found[form])) for form in ("srt", "vtt")]
    texts = found["json"].text, found["stream"].text, found["text"], *subtitles
    assert [word_errors(SAMPLE_TEXT, each) for each in texts] == [0] * 5 and found["vtt"].startswith("WEBVTT ")
    assert "[truncated.flac: " in found["cut"]


def counted(app):
    """The statuses of its routes, once it has stopped."""
    app.signal(signal.SIGTERM)
    app.join(60)
    samples = (
        it for family in text_string_to_metric_families(app.service.metrics.text().decode()) for it in family.samples
    )
    return [it.labels["status"] for it in samples if it.name == "lockstep_requests_total"]


def test_a_late_failure_is_neither_passed_off_nor_counted_as_an_answer(serve, monkeypatch):
    monkeypatch.setattr(WindowDecoder, "decode", raising(Overflow()))
    with pytest.raises(openai.APIConnectionError):
        transcribed(app := serve(silent_seconds=0), response_format="text")
    answer = httpx.post(f"{app.url}/lockstep/transcribe", files={"file": SAMPLE.read_bytes()}, timeout=60)
    assert "error" in json.loads(answer.text.splitlines()[-1]) and counted(app) == ["500", "500"]


def test_a_client_that_leaves_is_no_fault_of_the_server(serve, gate):
    app, files = serve(), {"file": SAMPLE.read_bytes()}
    with httpx.stream("POST", f"{app.url}/lockstep/transcribe", files=files, timeout=60):
        assert gate.reached.wait(60)
    with pytest.raises(httpx.ReadTimeout):
        httpx.post(f"{app.url}/v1/audio/transcriptions", files=files, timeout=httpx.Timeout(60, read=2))
    threading.Timer(1, gate.opened.set).start()
    assert counted(app) == ["499", "499"]


@pytest.mark.parametrize("fault", ["model", "speaker model", "memory", "overflow"])
def test_a_fault_of_the_server_is_a_500(serve, monkeypatch, fault):
    app, unreadable = serve(), raising(AsrError("/secret/path: damaged"))
    monkeypatch.setattr(
        *{
            "model": (app.service.registry, "get", unreadable),
            "speaker model": ("asr.transcribe.speakers.locate_speaker_model", unreadable),
            "memory": (WindowDecoder, "decode", raising(OutOfMemory("out of memory"))),
            "overflow": (WindowDecoder, "decode", raising(Overflow())),
        }[fault]
    )
    with pytest.raises(openai.InternalServerError) as failed:
        transcribed(app, response_format="diarized_json" if fault == "speaker model" else "json")
    assert failed.value.type == "server_error" and "secret" not in failed.value.message


def test_speakers_that_were_not_found_are_unknown(serve, monkeypatch):
    monkeypatch.setattr(SpeakerLabeller, "label", raising(AsrError("out of memory")))
    answer = transcribed(serve(), response_format="diarized_json", extra_body={"speakers": 1})
    assert {each.speaker for each in answer.segments} == {"unknown"} and "not labelled" in answer.warnings[0]


def test_long_recordings_leave_room_for_short_ones(serve, gate):
    app, long = serve(requests=3, long_recordings=1), as_wav(np.pad(sample_audio(), (0, 16000 * 120)))
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(transcribed, app, file=long)
        assert gate.reached.wait(60)
        with pytest.raises(openai.RateLimitError, match="limit of long recordings"):
            transcribed(app, file=long)
        gate.free = 100
        assert "train" in transcribed(app).text and not first.done()
        gate.opened.set()
