"""The routes of the page. Each request brings its recording and its text, and nothing outlives the request."""

import asyncio
import json
import re
from collections.abc import AsyncIterator, Iterator
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import PureWindowsPath
from typing import IO, Any

from starlette.datastructures import FormData
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from asr.align_text.aligner import align
from asr.errors import AsrError
from asr.families.model_set import ModelSet
from asr.output.formats import render
from asr.output.layout import Layout
from asr.output.paragraphs import ParagraphBreaks
from asr.output.writer import ALL_FORMATS
from asr.serve.answers import for_page, page_segment
from asr.serve.corrected import read_corrected, training_data
from asr.serve.picture import alignment_picture
from asr.serve.scheduler import Task, Work
from asr.serve.upload import Upload
from asr.text.scripts import written_words
from asr.transcribe.options import Options
from asr.transcribe.schedule import Progress
from asr.transcribe.speakers import SpeakerLabeller
from asr.transcript import Transcript
from asr.web.refusals import UNEXPECTED
from asr.web.service import BadField, Service, number_field, text_field
from asr.yield_points import yield_point


def file_routes(service: Service) -> list[Route]:
    async def transcribe(request: Request) -> Response:
        form = await service.form(request)
        start = number_field(form, "start")  # where an earlier request broke off
        return await run(request, form, None, clip_timestamps=(start,) if start else ())

    async def retime(request: Request) -> Response:
        form = await service.form(request)
        written = await asyncio.to_thread(written_words, text_field(form, "text"))

        def work(models: ModelSet, options: Options, upload: Upload, on_progress: Progress) -> Transcript:
            return align(models, options, upload.recording(on_block=yield_point), written, on_progress).transcript

        return await run(request, form, work)

    async def speakers(request: Request) -> Response:
        form = await service.form(request, has_transcript=True)
        transcript, _ = await asyncio.to_thread(read_corrected, text_field(form, "transcript"))
        return await run(request, form, partial(_turns, transcript), **service.speaker_options(form))

    async def picture(request: Request) -> Response:
        form = await service.form(request)
        start, end, text = number_field(form, "start"), number_field(form, "end"), text_field(form, "text")
        return await run(request, form, partial(alignment_picture, start=start, end=end, text=text), True)

    async def playable(request: Request) -> Response:
        upload = await service.upload(await service.form(request))
        return StreamingResponse(upload.as_wav(), media_type="audio/wav")

    async def download(request: Request) -> Response:
        form = await service.form(request, has_transcript=True)
        transcript, starts = await asyncio.to_thread(read_corrected, text_field(form, "transcript"))
        kind, name = text_field(form, "format"), PureWindowsPath(text_field(form, "name")[-200:] or "audio")
        if kind == "zip":
            upload, stem = await service.upload(form), re.sub(r"\W+", "-", name.stem)[:40].strip("-") or "clip"
            archive = await asyncio.to_thread(training_data, transcript, upload.recording(), stem)
            return StreamingResponse(_blocks(archive), media_type="application/zip")
        if kind not in ALL_FORMATS:
            raise BadField("format", f"format must be zip, or one of {', '.join(ALL_FORMATS)}")
        layout = Layout(name.stem, audio=[name.name], paragraph_starts=starts)
        return Response(
            await asyncio.to_thread(render, kind, transcript, layout), media_type="application/octet-stream"
        )

    async def models(_: Request) -> Response:
        return JSONResponse(await asyncio.to_thread(service.registry.menu))

    async def run(request: Request, form: FormData, work: Work | None, is_brief: bool = False, **more: Any) -> Response:
        model, options = await service.model(text_field(form, "model")), replace(service.page_options(form), **more)
        task = Task(model, options, await service.upload(form), work, is_brief, is_watched=True)
        service.submit(request, task)
        return StreamingResponse((json.dumps(row) + "\n" async for row in _reports(task)), media_type="text/plain")

    handlers = transcribe, retime, speakers, picture, playable, download
    posts = [Route(f"/lockstep/{handler.__name__}", handler, methods=["POST"]) for handler in handlers]
    return [*posts, Route("/lockstep/models", models)]


def _turns(
    transcript: Transcript, models: ModelSet, options: Options, upload: Upload, on_progress: Progress
) -> dict[str, Any]:
    """By time and not by word, since the text may be corrected meanwhile."""
    labeller, recording = SpeakerLabeller(models, options), upload.recording(on_block=yield_point)
    labelled = labeller.label(transcript, recording, labeller.prepare(recording))
    turns = groupby(labelled.segments, lambda segment: segment.speaker)
    rows = [{"start": next(segments).start, "speaker": speaker} for speaker, segments in turns]
    return {"turns": rows, "warnings": labelled.warnings}


def _blocks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        yield from iter(partial(file.read, 1 << 20), b"")


async def _reports(task: Task) -> AsyncIterator[dict[str, Any]]:
    breaks = ParagraphBreaks()
    async for segments in task.watch():
        progress = {"waiting": task.is_waiting, "done": task.done_seconds, "total": task.upload.seconds}
        yield progress | {"segments": [page_segment(each, breaks) for each in segments]}
    try:
        result = task.result.result()
    except AsrError as error:
        yield {"error": str(error)}
        return
    except Exception:
        yield {"error": UNEXPECTED}
        raise
    is_transcript = isinstance(result, Transcript)
    yield {"result": await asyncio.to_thread(for_page, result) if is_transcript else result}
