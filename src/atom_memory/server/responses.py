"""Results and errors as HTTP responses, and their shapes in the OpenAPI schema."""

from typing import Any, get_type_hints

from pydantic import BaseModel, create_model
from starlette.responses import Response

import atom_memory as am
from atom_memory.serialising import field_names, to_json

from .sizes import brief, encode_answer

_STATUSES: dict[type[am.AtomMemoryError], int] = {
    am.LimitExceeded: 413,
    am.InvalidInput: 422,
    am.AccessDenied: 403,
    am.NotFound: 404,
    am.CursorExpired: 410,
    am.HistoryExpired: 410,
    am.StorageError: 503,
    am.EmbedderError: 503,
}


class Error(BaseModel):
    code: str
    message: str


def json_response(value: object, status: int = 200) -> Response:
    return Response(to_json(value).encode(errors="replace"), status, media_type="application/json")


def answer(result: object) -> Response:
    """For a read. The result of a write is never refused for its size, since the write has happened."""
    return Response(encode_answer(result), media_type="application/json")


def status_of(error: am.AtomMemoryError) -> int:
    """What is not listed is a conflict with the present state."""
    return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 409)


def error_response(error: am.AtomMemoryError, status: int) -> Response:
    response = json_response({"code": error.code, "message": brief(str(error))}, status)
    if status == 401:
        response.headers["www-authenticate"] = "Bearer"
    return response


def shape_of(result_type: type) -> type[BaseModel]:
    hints = get_type_hints(result_type)
    fields: dict[str, Any] = {name: (hints[name], ...) for name in field_names(result_type)}
    return create_model(result_type.__name__, **fields)
