"""Every refusal, on every route, in the shape of OpenAI's errors."""

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse

from asr.errors import AsrError, Busy, MachineFault, OverLimit

UNEXPECTED = "the server failed at this request; its log says why"
_KINDS = {401: "invalid_api_key", 404: "not_found", 413: "too_large", 429: "rate_limit_exceeded"}
_HEADERS = {
    401: {"WWW-Authenticate": 'Basic realm="Lockstep", charset="UTF-8"'},
    429: {"Retry-After": "5"},
    503: {"Retry-After": "5"},
}
_STATUSES = {Busy: 429, OverLimit: 413, MachineFault: 500, AsrError: 400}


def refusal(status: int, message: str, param: str | None = None) -> JSONResponse:
    kind = "server_error" if status >= 500 else "rate_limit_error" if status == 429 else "invalid_request_error"
    error = {"message": message, "type": kind, "param": param, "code": _KINDS.get(status)}
    return JSONResponse({"error": error}, status, _HEADERS.get(status))


async def refuse(_: Request, error: Exception) -> JSONResponse:
    if isinstance(error, HTTPException):
        return refusal(error.status_code, error.detail)
    if not isinstance(error, AsrError):
        return refusal(500, UNEXPECTED)
    return refusal(status_of(error), str(error), getattr(error, "name", None))


def status_of(error: BaseException) -> int:
    return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 500)
