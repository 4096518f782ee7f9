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
    """The result of a read, refused if it is too large. A write uses `json_response`: it is too late to refuse it."""
    return Response(encode_answer(result), media_type="application/json")


def status_of(error: am.AtomMemoryError) -> int:
    """An error that `_STATUSES` does not list is a conflict with what is stored, so it gets 409."""
    return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 409)


def error_response(error: am.AtomMemoryError, status: int) -> Response:
    response = json_response({"code": error.code, "message": brief(str(error))}, status)
    if status == 401:
        response.headers["www-authenticate"] = "Bearer"
    return response


def shape_of(result_type: type) -> type[BaseModel]:
    """Describes a result class in the OpenAPI schema, with the fields that its JSON has."""
    hints = get_type_hints(result_type)
    fields: dict[str, Any] = {name: (hints[name], ...) for name in field_names(result_type)}
    return create_model(result_type.__name__, **fields)
