"""Results as JSON, the same on the command line and over HTTP."""

import json
from dataclasses import fields, is_dataclass
from datetime import datetime
from functools import cache
from typing import Any

__all__ = ["as_dict", "field_names", "to_json"]


@cache
def field_names(result_type: Any) -> list[str]:
    """A receipt means nothing outside its process, and is left out."""
    return [field.name for field in fields(result_type) if field.name != "receipt"]


def as_dict(result: object) -> dict[str, object]:
    return {name: getattr(result, name) for name in field_names(type(result))}  # type: ignore[arg-type]


def _plain(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat()
    if is_dataclass(value):
        return as_dict(value)
    raise TypeError(f"{type(value).__name__} has no JSON form")


def to_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=_plain)
