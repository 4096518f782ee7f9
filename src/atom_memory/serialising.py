"""Results as JSON, the same on the command line and over HTTP."""

import json
from dataclasses import fields, is_dataclass
from datetime import datetime
from functools import cache
from typing import Any

__all__ = ["as_dict", "field_names", "to_json"]


@cache
def field_names(result_type: Any) -> list[str]:
    """The fields of a result class that go into JSON. `receipt` does not: it only works in the process that made it."""
    return [field.name for field in fields(result_type) if field.name != "receipt"]


def as_dict(result: object) -> dict[str, object]:
    """A result's fields by name. Results within it stay as they are."""
    return {name: getattr(result, name) for name in field_names(type(result))}  # type: ignore[arg-type]


def _plain(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat()
    if is_dataclass(value):
        return as_dict(value)
    raise TypeError(f"{type(value).__name__} has no JSON form")


def to_json(value: object) -> str:
    """A result, or a list or dict of results, as JSON. Times are in ISO 8601."""
    return json.dumps(value, ensure_ascii=False, default=_plain)
