"""Makes request models from the library's own dataclasses and signatures, so that REST cannot drift from it."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import MISSING, fields, is_dataclass
from functools import reduce
from inspect import Parameter, Signature, signature
from operator import or_
from types import UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin, get_type_hints

from fastapi import Query
from pydantic import BaseModel, ConfigDict, Field, WrapValidator, create_model, model_validator

T = TypeVar("T")
# Without `fail_fast`, pydantic would keep an error of about a kilobyte for each invalid item.
Items = Annotated[list[T], Field(fail_fast=True)]


class Body(BaseModel):
    # A mistyped filter must not widen a search or a purge.
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _without_surplus_keys(cls, given: object) -> object:
        """Drops all unknown keys but one, which is enough for a refusal. Pydantic would keep an error for each."""
        if isinstance(given, dict) and len(given) > len(known := cls.model_fields):
            unknown = next(key for key in given if key not in known)
            return {key: given[key] for key in (*known, unknown) if key in given}
        return given

    def keywords(self, *without: str) -> dict[str, Any]:
        """Its fields as the library's arguments."""
        return {name: _library_value(value) for name, value in vars(self).items() if name not in without}

    def value(self) -> Any:
        """The library's dataclass, such as a `Where`, that this body stands for."""
        return _SOURCES[type(self)](**self.keywords())


B = TypeVar("B", bound=Body)
_SOURCES: dict[type[Body], Callable[..., Any]] = {}


def _library_value(value: object) -> object:
    if type(value) in _SOURCES:
        return value.value()  # type: ignore[attr-defined]
    return list(map(_library_value, value)) if isinstance(value, list) else value


def fields_of(source: Callable[..., Any], without: Collection[str] = ()) -> Callable[[type[B]], type[B]]:
    """A class decorator that adds a field for each parameter of a dataclass or a method, with its type and default.

    Where the class declares a field itself, its own type is used. The default is still the library's.
    """

    def derive(body: type[B]) -> type[B]:
        declared = get_type_hints(body, include_extras=True)
        derived: dict[str, Any] = {
            name: (declared.get(name) or _json_type(hint), ... if default is Parameter.empty else default)
            for name, hint, default in _parameters(source, without)
        }
        model = create_model(body.__name__, __base__=body, __doc__=body.__doc__, **derived)
        _SOURCES[model] = source
        return model

    return derive


def query_parameters(method: Callable[..., Any], without: Collection[str]) -> Callable[..., Any]:
    """A FastAPI dependency that reads a method's keywords from the URL. A list is given by repeating its name."""

    async def given(**keywords: Any) -> dict[str, Any]:
        return keywords

    given.__signature__ = Signature(  # type: ignore[attr-defined]
        [
            Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[_url_type(hint), Query()])
            for name, hint, default in _parameters(method, without)
        ]
    )
    return given


def _parameters(source: Callable[..., Any], without: Collection[str]) -> list[tuple[str, Any, Any]]:
    """The name, type and default of each."""
    hints = get_type_hints(source)
    defaults = {name: parameter.default for name, parameter in signature(source).parameters.items()}
    if is_dataclass(source):
        defaults |= {f.name: f.default_factory() for f in fields(source) if f.default_factory is not MISSING}
    return [(name, hints[name], default) for name, default in defaults.items() if name not in ("self", *without)]


def _json_type(hint: Any) -> Any:
    """The type that a library type has in a request: lists and mappings fail fast, and dataclasses become bodies."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        return reduce(or_, map(_json_type, arguments))
    if _is_list(hint):
        return Items[_json_type(arguments[0])]  # type: ignore[misc]
    if origin in (Mapping, dict):
        entries = dict[str, _json_type(arguments[1])]  # type: ignore[misc, valid-type]
        return entries if arguments[1] is Any else Annotated[entries, WrapValidator(_one_at_a_time)]
    if isinstance(hint, type) and is_dataclass(hint):
        known = next((body for body, source in _SOURCES.items() if source is hint), None)
        return known or fields_of(hint)(create_model(f"{hint.__name__}Body", __base__=Body))
    return hint


def _one_at_a_time(given: object, validate: Callable[[object], dict[str, Any]]) -> dict[str, Any]:
    """Stops at a mapping's first invalid entry. Pydantic 2.12 has no `fail_fast` for mappings."""
    if not isinstance(given, dict):
        return validate(given)
    return {key: validate({key: value})[key] for key, value in given.items()}


def _url_type(hint: Any) -> Any:
    """A URL cannot tell one value from a list of one, so a keyword that takes either is always read as a list."""
    listed = next(filter(_is_list, (hint, *get_args(hint))), None)
    return hint if listed is None else list[get_args(listed)[0]] | None  # type: ignore[misc]


def _is_list(hint: Any) -> bool:
    origin = get_origin(hint)
    return origin in (Sequence, Iterable, Collection, list) or (origin is tuple and ... in get_args(hint))
