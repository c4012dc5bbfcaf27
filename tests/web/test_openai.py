import io
import json
import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import groupby

import httpx
import numpy as np
import openai
import pytest
import soundfile

from asr.audio.vad import Vad
from asr.transcribe.decode import WindowDecoder
from tests.support import SAMPLE, SAMPLE_TEXT, sample_audio, word_errors


def client(app, key="any"):
    return openai.OpenAI(base_url=f"{app.url}/v1", api_key=key, max_retries=0)


def transcribed(app, key="any", file=SAMPLE, **fields):
    return client(app, key).audio.transcriptions.create(file=file, **{"model": "whisper-1"} | fields)


def as_wav(samples):
    soundfile.write(content := io.BytesIO(), samples, 16000, format="WAV")
    return "clip.wav", content.getvalue()


def test_every_response_format(serve):
    app = serve()
    text = transcribed(app).text
    assert word_errors(SAMPLE_TEXT, text) == 0 and transcribed(app, response_format="text") == f"{text}\n"
    assert transcribed(app, response_format="srt", model="any-name").startswith("1\n00:00:00,")
    assert transcribed(app, response_format="vtt", language="en", temperature=0).startswith("WEBVTT\n\n00:00:00.")
    delta, done = transcribed(app, stream=True)
    assert delta.delta == done.text == text
    verbose = transcribed(app, response_format="verbose_json", prompt="Trains.")
    openai.types.audio.TranscriptionVerbose.model_validate(verbose.to_dict())
    assert (verbose.language, verbose.words) == ("english", None) and 8 < verbose.duration < 9
    assert "".join(segment.text for segment in verbose.segments).strip() == verbose.text


def test_word_times_with_or_without_brackets(serve):
    app = serve()
    verbose = transcribed(app, response_format="verbose_json", timestamp_granularities=["word", "segment"])
    late = next(word for word in verbose.words if word.word == "late")
    assert late.start == pytest.approx(3.0, abs=0.15) and len(verbose.words) == 23 and verbose.segments
    fields = {"response_format": "verbose_json", "timestamp_granularities": "word"}
    answer = httpx.post(f"{app.url}/v1/audio/transcriptions", data=fields, files={"file": SAMPLE.read_bytes()}).json()
    assert len(answer["words"]) == 23 and "segments" not in answer


def test_translation_and_the_list_of_models(serve, real_data):
    api, clip = client(serve()), real_data / "fleurs/fleurs-de-001.ogg"
    verbose = api.audio.translations.create(model="whisper-1", file=clip, response_format="verbose_json")
    assert verbose.language == "english" and {"the", "and", "of", "is", "to"} & set(verbose.text.lower().split())
    assert [model.id for model in api.models.list()] == ["whisper-1", api.models.retrieve("tiny").id]
    with pytest.raises(openai.NotFoundError):
        api.models.retrieve("base")


def test_the_password_is_the_key(serve):
    app = serve("sesame")
    with pytest.raises(openai.AuthenticationError) as refused:
        transcribed(app, "wrong")
    assert refused.value.code == "invalid_api_key" and "train" in transcribed(app, "sesame").text


def test_bad_requests_name_their_field(serve):
    app = serve()
    for fields in (
        {"file": ("notes.wav", b"not audio")},
        {"file": ("empty.wav", b"")},
        {"language": "elvish"},
        {"temperature": 2},
        {"response_format": "docx"},
        {"timestamp_granularities": ["word"]},
    ):
        with pytest.raises(openai.BadRequestError) as refused:
            transcribed(app, **fields)
        assert [refused.value.param] == list(fields) and refused.value.type == "invalid_request_error"


def test_an_oversized_file_is_refused_whether_or_not_it_says_its_size(serve):
    app = serve(upload_megabytes=1)
    with pytest.raises(openai.APIStatusError, match="limit of 1 MB") as refused:
        transcribed(app, file=("big.wav", bytes(5 << 20)))
    pieces = iter([b'--b\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\n', bytes(2 << 20)])
    headers = {"Content-Type": "multipart/form-data; boundary=b"}
    unsized = httpx.post(f"{app.url}/v1/audio/transcriptions", content=pieces, headers=headers)
    assert refused.value.status_code == unsized.status_code == 413 and "train" in transcribed(app).text


@pytest.mark.slow
def test_eight_requests_at_once_are_batched_and_each_gets_its_own_text(serve, tiny, monkeypatch):
    app, audio = serve(), sample_audio()
    cuts = [(0, 1.25), (0, 2.2), (0, 3.5), (2.15, 3.5), (3.7, 4.9), (3.7, 6), (6.1, 8.3), (3.7, 8.3)]
    clips = [as_wav(audio[round(16000 * start) : round(16000 * end)]) for start, end in cuts]
    alone = [tiny.transcribe(io.BytesIO(content), language="en").text for _, content in clips]
    sizes, decode = [], WindowDecoder.decode

    def counted(task, windows, *rest, **named):
        sizes.append(len(windows))
        time.sleep(1)
        return decode(task, windows, *rest, **named)

    monkeypatch.setattr(WindowDecoder, "decode", counted)
    with ThreadPoolExecutor(8) as pool:
        texts = list(pool.map(lambda clip: transcribed(app, file=clip, language="en").text, clips))
    assert texts == alone and len(set(texts)) == 8 and max(sizes) >= 4


def test_silence_is_an_empty_text(serve):
    assert transcribed(serve(), file=as_wav(np.zeros(16000)), response_format="verbose_json").segments == []


def test_deltas_arrive_before_the_rest_is_decoded(serve, monkeypatch):
    calls, decode, released = [], WindowDecoder.decode, threading.Event()

    def gated(*given, **named):
        assert not calls or released.wait(60)
        calls.append(1)
        return decode(*given, **named)

    monkeypatch.setattr(WindowDecoder, "decode", gated)
    audio = np.concatenate([sample_audio(), np.zeros(16000 * 4)] * 4)
    events = transcribed(serve(), file=as_wav(audio), stream=True, language="en", include=["logprobs"])
    first = next(events)
    assert len(calls) == 1 and "".join(each.token for each in first.logprobs).strip() == first.delta
    released.set()
    *deltas, done = first, *events
    assert "".join(each.delta for each in deltas) == done.text and done.text.count("river") == 4


def test_keywords_languages_and_logprobs(serve, real_data):
    app = serve()
    answer = transcribed(app, keywords=["Morning TRAIN"], languages=["de", "en"], include=["logprobs"])
    assert "Morning TRAIN left" in answer.text and [each.code for each in answer.languages] == ["en"]
    assert all(each.logprob <= 0 and bytes(map(int, each.bytes)).decode() == each.token for each in answer.logprobs)
    german = transcribed(app, file=real_data / "fleurs/fleurs-de-001.ogg", languages=["nl", "fr"])
    assert {each.code for each in german.languages} <= {"nl", "fr"}
    for fields in ({"prompt": "a " * 4_000_000}, {"keywords": ["a" * 300]}, {"languages": ["en", "elvish"]}):
        with pytest.raises(openai.BadRequestError) as refused:
            transcribed(app, **fields)
        assert [refused.value.param] == list(fields)


@pytest.mark.slow
def test_diarized_json_whole_and_streamed(serve, dialogue, speaker_model):
    app, fields = serve(speaker_model=speaker_model), {"response_format": "diarized_json", "file": dialogue[0]}
    answer = transcribed(app, chunking_strategy="auto", **fields)
    openai.types.audio.TranscriptionDiarized.model_validate(answer.to_dict())
    assert [speaker for speaker, _ in groupby(each.speaker for each in answer.segments)] == [*"ABAB"]
    events = [each for each in transcribed(app, stream=True, **fields) if each.type == "transcript.text.segment"]
    assert [each.to_dict() for each in events] == [each.to_dict() for each in answer.segments]
    assert {each.speaker for each in transcribed(app, extra_body={"speakers": 1}, **fields).segments} == {"A"}


def test_a_client_that_hangs_up_in_a_long_silence_ends_its_work(serve, monkeypatch):
    blocks, began, probabilities = [], threading.Event(), Vad.probabilities

    def slow(*given):
        began.set()
        blocks.append(time.sleep(0.2))
        return probabilities(*given)

    monkeypatch.setattr(Vad, "probabilities", slow)
    app, (_, content) = serve(), as_wav(np.zeros(16000 * 1200))
    with pytest.raises(httpx.ReadTimeout):
        httpx.post(f"{app.url}/v1/audio/transcriptions", files={"file": content}, timeout=httpx.Timeout(30, read=2))
    assert began.wait(30) and "train" in transcribed(app, file=as_wav(np.pad(sample_audio(), (0, 16000 * 120)))).text
    assert len(blocks) < 80  # of the 146 in the silence alone


def test_a_file_that_is_cut_short_is_reported_in_every_kind_of_answer(serve, real_data, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("asr"), "propagate", True)
    create = partial(client(serve()).audio.transcriptions.with_raw_response.create, model="whisper-1")
    (warning,) = create(file=(path := real_data / "inputs/truncated.flac")).parse().warnings
    assert json.loads(create(file=path, response_format="srt").headers["Lockstep-Warnings"]) == [warning]
    assert warning.startswith("truncated.flac: ") and f"warning: {warning}" in caplog.messages


@pytest.mark.parametrize("fields", [{"speakers": "2"}, {"verbatim": "perhaps"}])
def test_our_own_fields_are_checked(serve, fields):
    with pytest.raises(openai.BadRequestError) as raised:
        transcribed(serve(), extra_body=fields)
    assert [raised.value.param] == list(fields)
