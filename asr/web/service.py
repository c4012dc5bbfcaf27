"""What every route shares: the models, the scheduler, the limits, and how a request's fields are read."""

import asyncio
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import PureWindowsPath
from typing import Any

from starlette.datastructures import FormData, UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import Request

from asr.errors import Busy, CannotLoad, UsageError, cause
from asr.families.model_set import ModelSet
from asr.serve.limits import Limits
from asr.serve.metrics import Metrics
from asr.serve.prompts import within_abilities
from asr.serve.registry import ModelRegistry, hidden_cause
from asr.serve.scheduler import Scheduler, Task
from asr.serve.upload import Upload
from asr.streaming.stream import ServedStream, Update
from asr.transcribe.options import Options
from asr.web.refusals import status_of

_MAX_FIELDS = 2000  # each of OpenAI's keywords is one
_HOTWORD = re.compile(r"(?:[^\n\r\t,;，、；]|(?<=\d),(?=\d))+")  # but for the comma of 10,000


class BadField(UsageError):
    def __init__(self, name: str, message: str) -> None:
        super().__init__(message)
        self.name = name


@dataclass
class Service:
    registry: ModelRegistry
    defaults: Options
    limits: Limits
    scheduler: Scheduler = field(default_factory=Scheduler)
    speaker_model: str | None = None
    streams: dict[str, asyncio.Task] = field(default_factory=dict)  # by the secret name that their page gave them
    metrics: Metrics = field(default_factory=Metrics)
    _in_use: Counter[str] = field(default_factory=Counter)
    _loading: dict[str, asyncio.Lock] = field(default_factory=lambda: defaultdict(asyncio.Lock))

    @contextmanager
    def place(self, kind: str) -> Iterator[None]:
        """One of the limited `streams`, `requests` or `long_recordings`."""
        if self._in_use[kind] >= (limit := getattr(self.limits, kind)):
            name = kind.replace("_", " ")
            raise Busy(f"the server is at its limit of {name} ({limit} at once); try again in a moment")
        self._in_use[kind] += 1
        try:
            with self.metrics.in_use.labels(kind).track_inprogress():
                yield
        finally:
            self._in_use[kind] -= 1

    async def model(self, label: str) -> ModelSet:
        """Those who wait for one model to load share one thread."""
        async with self._loading[label := self.registry.label(label)]:
            try:
                return await asyncio.to_thread(self.registry.get, label)
            except Exception as error:
                raise hidden_cause(f"the model {label}", error) from error

    async def within_abilities(self, models: ModelSet, options: Options) -> Options:
        try:
            return await asyncio.to_thread(within_abilities, models, options)
        except CannotLoad as error:
            raise hidden_cause("a model that this needs", error) from error

    async def form(self, request: Request, has_transcript: bool = False) -> FormData:
        size = self.limits.transcript_bytes if has_transcript else self.limits.text_bytes
        try:
            return await request.form(max_files=1, max_fields=_MAX_FIELDS, max_part_size=size)
        except OSError as error:
            raise HTTPException(507, f"the server cannot hold the upload: {cause(error)}") from error
        except ValueError as error:
            raise UsageError("the request is not a valid multipart form") from error

    async def upload(self, form: FormData) -> Upload:
        part = form.get("file")
        if not isinstance(part, UploadFile):
            raise BadField("file", "send the recording as the part called file, in a multipart form")
        name = PureWindowsPath(part.filename or "").name[:200] or "audio"
        return await asyncio.to_thread(Upload, part.file, name, self.limits.hours)

    def submit(self, request: Request, task: Task) -> None:
        """A visitor who hangs up cancels the task."""
        if task.is_long:
            request.scope["exits"].enter_context(self.place("long_recordings"))
        if not task.work:
            task.result.add_done_callback(lambda _: self.metrics.audio_seconds.labels("file").inc(task.done_seconds))
        self.scheduler.submit(task)
        request.scope["exits"].callback(task.abandon)

        @request.scope["exits"].callback
        def note_failure() -> None:
            """For the log and the metrics, since the answer may have begun with a 200."""
            if task.result.done() and not task.result.cancelled() and (error := task.result.exception()):
                request.scope["failure"] = status_of(error)

    async def feed(self, stream: ServedStream, samples: Any, rate: int) -> Update:
        self.metrics.audio_seconds.labels("live").inc(len(samples) / rate)
        return await asyncio.wrap_future(self.scheduler.feed(stream, samples, rate))

    def page_options(self, fields: Mapping[str, Any]) -> Options:
        hotwords = [each.strip() for each in _HOTWORD.findall(text_field(fields, "hotwords")) if each.strip()]
        options = replace(self.defaults, language=text_field(fields, "language") or None, hotwords=hotwords)
        return replace(options, verbatim=flag_field(fields, "verbatim", options.verbatim))

    def speaker_options(self, fields: Mapping[str, Any]) -> dict[str, Any]:
        count = int(text) if re.fullmatch("[0-9]{1,9}", text := text_field(fields, "speakers") or "auto") else text
        return {"speakers": count, "speaker_model": self.speaker_model}


def text_field(fields: Mapping[str, Any], name: str) -> str:
    if not isinstance(value := fields.get(name) or "", str):
        raise BadField(name, f"{name} must be text")
    return value.encode(errors="replace").decode()


def flag_field(fields: Mapping[str, Any], name: str, default: bool = False) -> bool:
    if (text := text_field(fields, name).strip().lower()) not in ("", "true", "false", "1", "0"):
        raise BadField(name, f"{name} must be true or false")
    return text in ("true", "1") if text else default


def number_field(fields: Mapping[str, Any], name: str) -> float:
    try:
        number = float(text_field(fields, name) or 0)
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise BadField(name, f"{name} must be a number")
    return number
