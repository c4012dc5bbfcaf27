"""OpenAI's audio routes."""

import asyncio
import json
import time
from dataclasses import replace
from functools import partial
from typing import Any

from starlette.datastructures import FormData
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from asr.errors import AsrError, OverLimit, UsageError
from asr.serve.answers import for_openai
from asr.serve.scheduler import Task
from asr.transcribe.options import Options
from asr.transcribe.transcript import Transcript
from asr.web.service import BadField, Service, number_field, text_field

_ALIAS = "whisper-1"
_RESPONSE_FORMATS = ("json", "text", "srt", "vtt", "verbose_json")
_GRANULARITIES = "timestamp_granularities"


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
    form_name, granularities = _wanted(form)
    label, options = text_field(form, "model"), _options(form, service.defaults, job)
    # Many tools have one of OpenAI's names built in, so any name that is not ours means the first model.
    model = await service.model(label if label in service.registry.labels else "")
    try:
        model.tokenizer.check_language(options.language)
    except UsageError as error:
        raise BadField("language", str(error)) from error
    try:
        task = Task(model, options, await service.upload(form))
        service.submit(request, task)
        transcript = await _unless_hung_up(request, task)
    except (UsageError, OverLimit):
        raise
    except AsrError as error:
        raise BadField("file", str(error)) from error
    if text_field(form, "stream").lower() == "true":
        events = (
            {"type": "transcript.text.delta", "delta": transcript.text},
            {"type": "transcript.text.done", "text": transcript.text},
        )
        return Response("".join(f"data: {json.dumps(event)}\n\n" for event in events), media_type="text/event-stream")
    body = await asyncio.to_thread(for_openai, transcript, job, form_name, granularities)
    return await asyncio.to_thread(PlainTextResponse if isinstance(body, str) else JSONResponse, body)


def _wanted(form: FormData) -> tuple[str, set[Any]]:
    form_name = text_field(form, "response_format") or "json"
    granularities = {*form.getlist(_GRANULARITIES), *form.getlist(f"{_GRANULARITIES}[]")}
    if form_name not in _RESPONSE_FORMATS:
        raise BadField("response_format", f"response_format must be one of {', '.join(_RESPONSE_FORMATS)}")
    if not granularities <= {"word", "segment"}:
        raise BadField(_GRANULARITIES, f"{_GRANULARITIES} must be word, segment or both")
    if "word" in granularities and form_name != "verbose_json":
        raise BadField(_GRANULARITIES, "word times need the response_format verbose_json")
    return form_name, granularities or {"segment"}


def _options(form: FormData, defaults: Options, job: str) -> Options:
    if not 0 <= (temperature := number_field(form, "temperature")) <= 1:
        raise BadField("temperature", "temperature must be from 0 to 1")
    language, prompt = text_field(form, "language") or defaults.language, text_field(form, "prompt") or None
    return replace(defaults, task=job, language=language, initial_prompt=prompt, temperature=round(temperature, 3))


async def _unless_hung_up(request: Request, task: Task) -> Transcript:
    result, hang_up = asyncio.wrap_future(task.result), asyncio.ensure_future(request.receive())
    await asyncio.wait([result, hang_up], return_when=asyncio.FIRST_COMPLETED)
    hang_up.cancel()
    if result.cancel():
        raise ClientDisconnect
    return result.result()
