"""The routes of the Files and Alignment tabs. Each request brings its recording, and nothing outlives the request."""

import asyncio
import json
from collections.abc import AsyncIterator
from functools import partial
from typing import Any

from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from asr.align_text.aligner import align
from asr.errors import AsrError
from asr.families.base.model import SpeechModel
from asr.serve.answers import for_page
from asr.serve.picture import alignment_picture
from asr.serve.scheduler import Task, Work
from asr.serve.upload import Upload
from asr.text.pairing import written_words
from asr.transcribe.options import Callbacks, Options
from asr.transcribe.transcript import Transcript
from asr.web.refusals import UNEXPECTED
from asr.web.service import Service, number_field, text_field

_SECONDS_BETWEEN_REPORTS = 0.3


def file_routes(service: Service) -> list[Route]:
    async def transcribe(request: Request) -> Response:
        return await run(request, await service.form(request), None)

    async def retime(request: Request) -> Response:
        form = await service.form(request)
        written = await asyncio.to_thread(written_words, text_field(form, "text"))

        def work(model: SpeechModel, options: Options, upload: Upload, callbacks: Callbacks) -> Transcript:
            return align(model, options, upload.recording(), written, callbacks).transcript

        return await run(request, form, work)

    async def picture(request: Request) -> Response:
        form = await service.form(request)
        start, end, text = number_field(form, "start"), number_field(form, "end"), text_field(form, "text")
        return await run(request, form, partial(alignment_picture, start=start, end=end, text=text), True)

    async def playable(request: Request) -> Response:
        upload = await service.upload(await service.form(request))
        return StreamingResponse(upload.as_wav(), media_type="audio/wav")

    async def run(request: Request, form: FormData, work: Work | None, is_brief: bool = False) -> Response:
        model = await service.model(text_field(form, "model"))
        task = Task(model, service.page_options(form), await service.upload(form), work, is_brief)
        service.submit(request, task)
        return StreamingResponse((json.dumps(row) + "\n" async for row in _reports(task)), media_type="text/plain")

    handlers = transcribe, retime, picture, playable
    return [Route(f"/lockstep/{handler.__name__}", handler, methods=["POST"]) for handler in handlers]


async def _reports(task: Task) -> AsyncIterator[dict[str, Any]]:
    while not task.result.done():
        yield {"waiting": not task.result.running(), "done": task.done_seconds, "total": task.upload.seconds}
        await asyncio.sleep(_SECONDS_BETWEEN_REPORTS)
    try:
        result = task.result.result()
    except AsrError as error:
        yield {"error": str(error)}
        return
    except Exception:
        yield {"error": UNEXPECTED}
        raise
    is_transcript = isinstance(result, Transcript)
    yield {"result": await asyncio.to_thread(for_page, result, task.upload.name) if is_transcript else result}
