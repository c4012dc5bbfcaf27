"""OpenAI's audio routes."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from starlette.datastructures import FormData
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response, StreamingResponse
from starlette.routing import Route

from asr.errors import AsrError, CannotLoad, OverLimit, UsageError
from asr.serve.answers import OpenAiAnswer
from asr.serve.scheduler import Task
from asr.transcribe.options import Options
from asr.web.refusals import UNEXPECTED
from asr.web.service import BadField, Service, flag_field, number_field, text_field

_ALIAS = "whisper-1"
_RESPONSE_FORMATS = ("json", "text", "srt", "vtt", "verbose_json", "diarized_json")
_GRANULARITIES = "timestamp_granularities"
_WARNINGS_HEADER, _MAX_HEADER_WARNINGS = "Lockstep-Warnings", 10  # proxies refuse headers of more than a few kB


def openai_routes(service: Service) -> list[Route]:
    card = {"object": "model", "created": int(time.time()), "owned_by": "lockstep"}
    cards = {label: {"id": label, **card} for label in (_ALIAS, *service.registry.labels)}

    async def models(request: Request) -> Response:
        if not (label := request.path_params.get("label")):
            return JSONResponse({"object": "list", "data": list(cards.values())})
        if label not in cards:
            raise HTTPException(404, f"this server has no model {label[:80]!r}")
        return JSONResponse(cards[label])

    return [
        Route("/audio/transcriptions", partial(_answer, service, "transcribe"), methods=["POST"]),
        Route("/audio/translations", partial(_answer, service, "translate"), methods=["POST"]),
        Route("/models", models),
        Route("/models/{label:path}", models),
    ]


async def _answer(service: Service, job: str, request: Request) -> Response:
    form = await service.form(request)
    answer, is_streamed = _wanted(form, job), text_field(form, "stream").lower() == "true"
    label, options = text_field(form, "model"), _options(form, service.defaults, job)
    if answer.form == "diarized_json":
        with _blaming("speakers"):
            options = replace(options, **service.speaker_options(form))
    elif text_field(form, "speakers"):
        raise BadField("speakers", "speakers need the response_format diarized_json")
    # Many tools have one of OpenAI's names built in, so any name that is not ours means the first model.
    model = await service.model(label if label in service.registry.labels else "")
    for name, languages in (("language", [options.language]), ("languages", options.languages)):
        with _blaming(name):
            list(map(model.check_language, languages))
    try:
        task = Task(model, options, await service.upload(form), is_watched=is_streamed)
        service.submit(request, task)
        await _wait(request, task)
        if not (is_streamed and task.segments):  # until its first text, a refusal can still have its own status
            task.result.result()
    except (UsageError, OverLimit, CannotLoad):
        raise
    except AsrError as error:
        raise BadField("file", str(error)) from error
    if is_streamed:
        return StreamingResponse(_events(task, answer), media_type="text/event-stream")
    body = await asyncio.to_thread(answer.whole, transcript := task.result.result())
    # Text and subtitles have no place for a warning.
    headers = {_WARNINGS_HEADER: json.dumps(transcript.warnings[:_MAX_HEADER_WARNINGS])} if transcript.warnings else {}
    return await asyncio.to_thread(PlainTextResponse if isinstance(body, str) else JSONResponse, body, headers=headers)


def _wanted(form: FormData, job: str) -> OpenAiAnswer:
    form_name, granularities = text_field(form, "response_format") or "json", {*_list_field(form, _GRANULARITIES)}
    if form_name not in _RESPONSE_FORMATS:
        raise BadField("response_format", f"response_format must be one of {', '.join(_RESPONSE_FORMATS)}")
    if not granularities <= {"word", "segment"}:
        raise BadField(_GRANULARITIES, f"{_GRANULARITIES} must be word, segment or both")
    if "word" in granularities and form_name != "verbose_json":
        raise BadField(_GRANULARITIES, "word times need the response_format verbose_json")
    if form_name == "diarized_json" and _list_field(form, "known_speaker_names"):
        raise BadField("known_speaker_names", "voices are not matched to references here; speakers are A, B and so on")
    return OpenAiAnswer(job, form_name, granularities or {"segment"}, "logprobs" in _list_field(form, "include"))


def _options(form: FormData, defaults: Options, job: str) -> Options:
    if not 0 <= (temperature := number_field(form, "temperature")) <= 1:
        raise BadField("temperature", "temperature must be from 0 to 1")
    languages = _list_field(form, "languages")
    language = text_field(form, "language") or (None if languages else defaults.language)
    options = replace(defaults, task=job, language=language, languages=languages, temperature=round(temperature, 3))
    options = replace(options, verbatim=flag_field(form, "verbatim", defaults.verbatim))
    with _blaming("prompt"):
        options = replace(options, initial_prompt=text_field(form, "prompt") or None)
    with _blaming("keywords"):
        return replace(options, hotwords=[*defaults.hotwords, *_list_field(form, "keywords")])


def _list_field(form: FormData, name: str) -> list[str]:
    values = [text_field({name: value}, name).strip() for value in (*form.getlist(name), *form.getlist(f"{name}[]"))]
    return list(filter(None, values))


@contextmanager
def _blaming(name: str) -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise BadField(name, str(error)) from error


async def _wait(request: Request, task: Task) -> None:
    """For its result, or for the first text of one that is watched."""

    async def first_text() -> None:
        async for segments in task.watch():
            if segments and task.is_watched:
                return

    waits = [asyncio.ensure_future(first_text()), asyncio.ensure_future(request.receive())]
    done, _ = await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
    for each in waits:
        each.cancel()
    if waits[0] not in done:
        raise ClientDisconnect


async def _events(task: Task, answer: OpenAiAnswer) -> AsyncIterator[str]:
    def event(content: dict[str, Any]) -> str:
        return f"data: {json.dumps(content)}\n\n"

    is_first = True
    async for segments in task.watch():
        if segments:
            yield event(answer.delta(segments, is_first))
            is_first = False
    if error := task.result.exception():  # OpenAI's client raises this
        yield event({"error": {"message": str(error) if isinstance(error, AsrError) else UNEXPECTED}})
    else:
        yield "".join(map(event, answer.last_events(task.result.result())))
