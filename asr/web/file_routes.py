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
from asr.output.formats import render, word_fields
from asr.output.layout import Layout
from asr.output.writer import ALL_FORMATS
from asr.serve.answers import for_page, page_segment
from asr.serve.corrected import read_corrected, training_data, with_note
from asr.serve.picture import alignment_picture
from asr.serve.scheduler import Task, Work
from asr.serve.seam import Seam
from asr.serve.upload import Upload
from asr.text.scripts import Written, split_line
from asr.transcribe.options import Options
from asr.transcribe.schedule import Progress
from asr.transcribe.speakers import SpeakerLabeller
from asr.transcript import Transcript
from asr.web.refusals import UNEXPECTED
from asr.web.service import BadField, Service, number_field, text_field
from asr.yield_points import yield_point

_DATA_FORMATS = "json", "ctm", "rttm"  # in which a note would pass for speech
_MAX_NOTE_CHARACTERS = 500


def file_routes(service: Service) -> list[Route]:
    async def transcribe(request: Request) -> Response:
        form = await service.form(request)
        start = number_field(form, "start")  # a little before the place where an earlier request broke off
        return await run(request, form, None, clip_timestamps=(start,) if start else ())

    async def retime(request: Request) -> Response:
        form = await service.form(request)
        texts = await asyncio.to_thread(split_line, text_field(form, "text"))
        if not (written := [Written(text, 1) for text in texts]):
            raise BadField("text", "the text has no words")

        def work(models: ModelSet, options: Options, upload: Upload, on_progress: Progress) -> list[dict[str, Any]]:
            aligned = align(models, options, upload.recording(on_block=yield_point), written, on_progress).transcript
            return [word_fields(word) for segment in aligned.segments for word in segment.words]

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
        if note := text_field(form, "note")[:_MAX_NOTE_CHARACTERS]:
            starts = [*starts, len(transcript.segments)]
            is_data = kind in _DATA_FORMATS
            transcript = (
                replace(transcript, warnings=[*transcript.warnings, note]) if is_data else with_note(transcript, note)
            )
        layout = Layout(name.stem, audio=[name.name], paragraph_starts=starts)
        return Response(
            await asyncio.to_thread(render, kind, transcript, layout), media_type="application/octet-stream"
        )

    async def models(_: Request) -> Response:
        return JSONResponse(await asyncio.to_thread(service.registry.menu))

    async def run(request: Request, form: FormData, work: Work | None, is_brief: bool = False, **more: Any) -> Response:
        model, options = await service.model(text_field(form, "model")), replace(service.page_options(form), **more)
        task = Task(model, options, await service.upload(form), work, is_brief, is_watched=True, splits_calls=True)
        reports = _reports(task, Seam.read(text_field(form, "known")))
        service.submit(request, task)
        return StreamingResponse((json.dumps(row) + "\n" async for row in reports), media_type="text/plain")

    handlers = transcribe, retime, speakers, picture, playable, download
    posts = [Route(f"/lockstep/{handler.__name__}", handler, methods=["POST"]) for handler in handlers]
    return [*posts, Route("/lockstep/models", models)]


def _turns(
    transcript: Transcript, models: ModelSet, options: Options, upload: Upload, on_progress: Progress
) -> dict[str, Any]:
    """By time and not by word, since the text may be corrected meanwhile."""
    labeller, recording = SpeakerLabeller(models, options), upload.recording(on_block=yield_point)
    labelled = labeller.label(transcript, recording, labeller.prepare(recording))
    turns = groupby(labelled.segments, lambda segment: (segment.speaker, segment.channel))
    rows = [{"start": next(each).start, "speaker": speaker, "channel": channel} for (speaker, channel), each in turns]
    return {"turns": rows, "warnings": labelled.warnings}


def _blocks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        yield from iter(partial(file.read, 1 << 20), b"")


async def _reports(task: Task, seam: Seam) -> AsyncIterator[dict[str, Any]]:
    warnings = list[str]()
    async for segments in task.watch():
        rows = [page_segment(each, seam.further(each.words, False), seam.breaks) for each in segments]
        progress = {"waiting": task.is_waiting, "done": task.done_seconds, "total": task.upload.seconds}
        yield progress | {"segments": rows, "warnings": [each for each in task.warnings if each not in warnings]}
        warnings = task.warnings
    try:
        result = task.result.result()
    except AsrError as error:
        yield {"error": str(error)}
        return
    except Exception:
        yield {"error": UNEXPECTED}
        raise
    if isinstance(result, Transcript):
        last = [page_segment(each, seam.further([], True), seam.breaks) for each in result.segments[-1:]]
        result = for_page(result) | {"segments": last}
    yield {"result": result}
