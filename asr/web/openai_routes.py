"""OpenAI's audio routes."""

import asyncio
import json
import logging
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any
from urllib.parse import quote

from starlette.datastructures import FormData
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response, StreamingResponse
from starlette.routing import Route

from asr.errors import AsrError, Busy, MachineFault, OverLimit, UsageError, cause
from asr.serve.answers import OpenAiAnswer
from asr.serve.corrected import with_note
from asr.serve.scheduler import Task
from asr.transcribe.options import Options
from asr.transcript import Segment
from asr.web.refusals import UNEXPECTED
from asr.web.service import BadField, Service, flag_field, number_field, text_field

_ALIAS = "whisper-1"
_RESPONSE_FORMATS = ("json", "text", "srt", "vtt", "verbose_json", "diarized_json")
_GRANULARITIES = "timestamp_granularities"
_MODEL_HEADER = "Lockstep-Model"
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
    began, form = time.monotonic(), await service.form(request)
    # Many tools have one of OpenAI's names built in, so any name that is not ours means the first model.
    label, labels = text_field(form, "model"), service.registry.labels
    answer = _wanted(form, job, label if label in labels else labels[0])
    options, is_streamed = _options(form, service.defaults, job), text_field(form, "stream").lower() == "true"
    if answer.form == "diarized_json":
        with _blaming("speakers"):
            options = replace(options, **service.speaker_options(form))
    elif text_field(form, "speakers"):
        raise BadField("speakers", "speakers need the response_format diarized_json")
    model, silence = await service.model(answer.asked_model), service.limits.silent_seconds
    for name, languages in (("language", [options.language]), ("languages", options.languages)):
        with _blaming(name):
            list(map(model.check_language, languages))
    options = await service.within_abilities(model, options)
    with _blaming_the_file():
        task = Task(model, options, await service.upload(form), is_watched=is_streamed)
        service.submit(request, task)
        await _wait(request, task, began + silence - time.monotonic())
        if task.result.done() and not (is_streamed and task.segments):  # a refusal can still have its own status
            task.result.result()
    if is_streamed:
        return StreamingResponse(_events(task, answer, silence), media_type="text/event-stream")
    if not task.result.done():
        kind = "application/json" if answer.is_json else "text/plain"
        return StreamingResponse(_late(task, answer, silence), media_type=kind)
    body = await asyncio.to_thread(answer.whole, transcript := task.result.result())
    # Text and subtitles have no place for these.
    headers = {_WARNINGS_HEADER: json.dumps(transcript.warnings[:_MAX_HEADER_WARNINGS])} if transcript.warnings else {}
    headers[_MODEL_HEADER] = quote(answer.model(transcript), ", /")
    return await asyncio.to_thread(JSONResponse if answer.is_json else PlainTextResponse, body, headers=headers)


def _wanted(form: FormData, job: str, model: str) -> OpenAiAnswer:
    form_name, granularities = text_field(form, "response_format") or "json", {*_list_field(form, _GRANULARITIES)}
    if form_name not in _RESPONSE_FORMATS:
        raise BadField("response_format", f"response_format must be one of {', '.join(_RESPONSE_FORMATS)}")
    if not granularities <= {"word", "segment"}:
        raise BadField(_GRANULARITIES, f"{_GRANULARITIES} must be word, segment or both")
    if "word" in granularities and form_name != "verbose_json":
        raise BadField(_GRANULARITIES, "word times need the response_format verbose_json")
    if form_name == "diarized_json" and _list_field(form, "known_speaker_names"):
        raise BadField("known_speaker_names", "voices are not matched to references here; speakers are A, B and so on")
    with_logprobs = "logprobs" in _list_field(form, "include")
    return OpenAiAnswer(job, form_name, granularities or {"segment"}, with_logprobs, model)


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


@contextmanager
def _blaming_the_file() -> Iterator[None]:
    try:
        yield
    except (UsageError, OverLimit, Busy, MachineFault):
        raise
    except AsrError as error:
        raise BadField("file", str(error)) from error


async def _wait(request: Request, task: Task, seconds: float) -> None:
    """For its result, or for the first text of one that is watched, but no longer than that."""

    async def first_text() -> None:
        async for segments in task.watch():
            if segments and task.is_watched:
                return

    waits = [asyncio.ensure_future(first_text()), asyncio.ensure_future(request.receive())]
    done, _ = await asyncio.wait(waits, timeout=max(seconds, 0), return_when=asyncio.FIRST_COMPLETED)
    for each in waits:
        each.cancel()
    if done == {waits[1]}:
        raise ClientDisconnect


async def _watched(task: Task, silence: float) -> AsyncIterator[list[Segment]]:
    """Further segments as they come, and none when there have been none for so long."""
    last = time.monotonic()
    async for segments in task.watch():
        if (segments and task.is_watched) or time.monotonic() - last > silence:
            last = time.monotonic()
            yield segments


async def _late(task: Task, answer: OpenAiAnswer, silence: float) -> AsyncIterator[str]:
    """An answer that begins before there is one, with white space where its format allows that."""
    opening, filler = ("WEBVTT", " ") if answer.form == "vtt" else ("", "\n")
    yield opening
    async for _ in _watched(task, silence):
        yield filler
    if error := task.result.exception():  # any end to this body would pass for a transcript
        logging.getLogger("asr").error("an answer that had begun was broken off: %s", cause(error))
        raise ClientDisconnect
    transcript = task.result.result()
    if transcript.warnings and not answer.is_json:  # it is too late for the header
        transcript = with_note(transcript, "; ".join(transcript.warnings[:_MAX_HEADER_WARNINGS]))
    body = await asyncio.to_thread(answer.whole, transcript)
    yield body.removeprefix(opening) if isinstance(body, str) else await asyncio.to_thread(json.dumps, body)


async def _events(task: Task, answer: OpenAiAnswer, silence: float) -> AsyncIterator[str]:
    def event(content: dict[str, Any]) -> str:
        return f"data: {json.dumps(content)}\n\n"

    is_first = True
    async for segments in _watched(task, silence):
        yield event(answer.delta(segments, is_first)) if segments else ": working\n\n"
        is_first = is_first and not segments
    if error := task.result.exception():  # OpenAI's client raises this
        yield event({"error": {"message": str(error) if isinstance(error, AsrError) else UNEXPECTED}})
    else:
        yield "".join(map(event, answer.last_events(task.result.result())))
