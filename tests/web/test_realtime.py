"""OpenAI's realtime protocol, through OpenAI's own client."""

import base64
import io
import json

import numpy as np
import pytest
import soundfile
import soxr
from openai.types.realtime import RealtimeServerEvent
from pydantic import TypeAdapter
from websockets.exceptions import ConnectionClosed, InvalidStatus

from asr.transcribe.decode import WindowDecoder
from tests.support import SAMPLE_TEXT, sample_audio, word_errors
from tests.web.test_openai import client

FIRST, SECOND = SAMPLE_TEXT.split(". ")
TEXT = "conversation.item.input_audio_transcription"
EVENTS = TypeAdapter(RealtimeServerEvent)


def pcm(samples):
    return (soxr.resample(samples, 16000, 24000) * 2**15).astype("<i2").tobytes()


def connect(app, key="any"):
    return client(app, key).realtime.connect(extra_query={"intent": "transcription"})


def until(connection, kind):
    """The events up to one of that type, each checked against the client's own schema."""
    events = []
    while not events or events[-1].type != kind:
        events.append(event := connection.recv())
        assert event.type != "error" or kind == "error", event
        EVENTS.validate_python(event.to_dict(warnings=False))
    return events


def configure(connection, include=None, **settings):
    connection.session.update(session={"type": "transcription", "include": include, "audio": {"input": settings}})


def append(connection, audio, size=4801):
    for first in range(0, len(audio), size):
        connection.input_audio_buffer.append(audio=base64.b64encode(audio[first : first + size]).decode())


def test_deltas_come_before_the_commit_and_add_up_to_each_turn(serve):
    with connect(serve()) as connection:
        logprobs = ["item.input_audio_transcription.logprobs"]
        configure(
            connection, logprobs, turn_detection=None, transcription={"model": "gpt-transcribe", "language": "en"}
        )
        created, updated = (it.session.audio.input for it in until(connection, "session.updated"))
        assert created.turn_detection.type == "server_vad" and updated.turn_detection is None
        assert (updated.transcription.model, updated.transcription.language, updated.format.rate) == (
            "tiny",
            "en",
            24000,
        )
        previous = None
        for audio, spoken in ((sample_audio()[:55_000], FIRST), (sample_audio()[55_000:], SECOND)):
            append(connection, pcm(audio))
            events = until(connection, f"{TEXT}.delta")
            connection.input_audio_buffer.commit()
            *events, completed, done = events + until(connection, "conversation.item.done")
            committed, added = (it for it in events if it.type != f"{TEXT}.delta")
            assert word_errors(spoken, completed.transcript) <= 2 and completed.transcript[0] != " "
            assert "".join(it.delta for it in events if it.type == f"{TEXT}.delta") == completed.transcript
            assert (
                "".join(it.token for it in completed.logprobs)
                == completed.transcript
                == done.item.content[0].transcript
            )
            assert {it.item_id for it in events if it is not added} == {completed.item_id} == {added.item.id}
            assert committed.previous_item_id == previous and completed.usage.seconds == pytest.approx(
                len(audio) / 16000, abs=0.05
            )
            previous = completed.item_id


@pytest.mark.parametrize("size", [4800, 10**7])
def test_the_server_finds_the_turns_however_the_audio_is_sent(serve, size):
    silence, audio = np.zeros(32_000, np.float32), sample_audio()
    with connect(serve()) as connection:
        until(connection, "session.created")
        append(connection, pcm(np.concatenate([silence, audio[:57_000], silence, audio[57_000:], silence])), size)
        for spoken, start, end in ((FIRST, 1.85, 5.9), (SECOND, 7.55, 12.7)):
            events = {it.type.rpartition(".")[2]: it for it in until(connection, "conversation.item.done")}
            assert [name for name in events if name != "delta"][:3] == ["speech_started", "speech_stopped", "committed"]
            assert events["speech_started"].audio_start_ms / 1000 == pytest.approx(start, abs=0.2)
            assert events["speech_stopped"].audio_end_ms / 1000 == pytest.approx(end, abs=0.25)
            assert word_errors(spoken, events["completed"].transcript) <= 2
            assert events["speech_started"].item_id == events["completed"].item_id


@pytest.mark.parametrize(("kind", "law"), [("audio/pcmu", "ULAW"), ("audio/pcma", "ALAW")])
def test_telephone_audio_and_clearing(serve, kind, law):
    soundfile.write(content := io.BytesIO(), soxr.resample(sample_audio(), 16000, 8000), 8000, law, format="RAW")
    with connect(serve()) as connection:
        configure(connection, format={"type": kind}, turn_detection=None)
        append(connection, content.getvalue()[:18_000])
        connection.input_audio_buffer.clear()
        until(connection, "input_audio_buffer.cleared")
        append(connection, content.getvalue()[29_000:])
        connection.input_audio_buffer.commit()
        assert word_errors(SECOND, until(connection, f"{TEXT}.completed")[-1].transcript) <= 2


def test_a_bad_event_gets_an_error_and_the_session_goes_on(serve):
    def session(**settings):
        return {"type": "session.update", "session": {"type": "transcription", "audio": {"input": settings}}}

    bad = [
        ({"type": "input_audio_buffer.commit"}, None, "no audio"),
        ({"type": "input_audio_buffer.append", "audio": "not base64!"}, "audio", "Base64"),
        ({"type": "input_audio_buffer.append"}, "audio", "Base64"),
        ({"type": "response.create"}, "type", "only transcribes"),
        ({"type": "session.update"}, "session", "must be an object"),
        ({"type": "session.update", "session": {"type": "realtime"}}, "session.type", "transcription"),
        (session(format={"type": "audio/mp3"}), "session.audio.input.format.type", "audio/pcm"),
        (session(turn_detection={"threshold": 7}), "session.audio.input.turn_detection.threshold", "1"),
        (session(transcription={"language": "klingon"}), "session.audio.input.transcription", "klingon"),
    ]
    with connect(serve()) as connection:
        for number, (event, param, reason) in enumerate(bad):
            connection.send_raw(json.dumps(event | {"event_id": str(number)}))
            error = until(connection, "error")[-1].error
            assert (error.type, error.event_id, error.param) == ("invalid_request_error", str(number), param)
            assert reason in error.message
        for message in ("{", "[]", b"\x00"):
            connection.send_raw(message)
            assert "JSON object" in until(connection, "error")[-1].error.message
        append(connection, pcm(sample_audio()[:35_000]))
        connection.input_audio_buffer.commit()
        assert "station" in until(connection, f"{TEXT}.completed")[-1].transcript


def test_the_key_the_limits_and_a_fault_of_the_server(serve, monkeypatch):
    app = serve(password="secret", streams=1, session_idle_seconds=1)
    with pytest.raises(InvalidStatus):
        connect(app, "wrong").enter()
    with connect(app, "secret") as first, connect(app, "secret") as second:
        assert second.recv().error.code == "rate_limit_exceeded"
        assert "no event arrived for 1 s" in until(first, "error")[-1].error.message
        with pytest.raises(ConnectionClosed):
            first.recv()
    monkeypatch.setattr(WindowDecoder, "decode", lambda *_: 1 / 0)
    with connect(app, "secret") as connection:
        append(connection, pcm(sample_audio()[:20_000]), 10**6)
        assert until(connection, "error")[-1].error.type == "server_error"


def test_turns_that_say_the_same_are_each_heard_once_even_after_half_a_sample(serve):
    with connect(serve()) as connection:
        configure(connection, turn_detection=None, transcription={"language": "en"})
        for _ in range(5):
            append(connection, pcm(sample_audio()[56_000:80_000]) + b"\0")
            connection.input_audio_buffer.commit()
            assert word_errors("nobody on board", until(connection, f"{TEXT}.completed")[-1].transcript) == 0
