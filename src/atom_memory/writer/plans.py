"""A model's plan: its schema, and the checks that it must pass. Error messages never quote the reply."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from .library import Atom
from .model import Step

MOST_LOOKUPS = 5


class InvalidPlan(Exception):
    """Its message goes back to the model, for one repair."""


class PlannedLink(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    role: str = Field(max_length=100, pattern=r"^[^\x00]*[^\s\x00][^\x00]*$")
    to: str
    required: bool = False


class PlannedChange(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    op: Literal["create", "revise", "supersede"]
    id: str | None = None
    target: int | None = None
    text: str = Field(max_length=20_000, pattern=r"^[^\x00]*[^\s\x00][^\x00]*$")
    cites: list[int] = Field(min_length=1, max_length=2000)
    links: list[PlannedLink] | None = Field(None, max_length=200)


class Plan(BaseModel):
    changes: list[PlannedChange] = Field(max_length=5000)
    lookups: list[str] | None = Field(None, max_length=MOST_LOOKUPS)


def schema_for(step: Step, shown: int, most_changes: int, may_look_up: bool) -> dict[str, Any]:
    """In the strict form that constrained decoding needs: every property required, and no others.

    Every list has a bound, since a weak model otherwise repeats itself until it is cut off.
    """
    number = {"type": "integer", "minimum": 1, "maximum": shown}
    string = {"type": "string"}
    name = {"type": "string", "pattern": "^[a-z]?[0-9]{1,5}$"}
    link = _object(role=string, to=name, required={"type": "boolean"})
    head: dict[str, Any] = {"op": {"type": "string", "enum": ["create"]}}
    if step == "consolidate":
        head = {
            "op": {"type": "string", "enum": ["create", "revise", "supersede"]},
            "target": {"type": ["integer", "null"]},
        }
    cites = {**_array(number, min(shown, 30)), "minItems": 1}
    change = _object(**head, id=name, text=string, cites=cites, links=_array(link, 4))
    lookups = {"lookups": _array(string, MOST_LOOKUPS)} if may_look_up else {}
    return _object(changes=_array(change, most_changes), **lookups)


def _object(**properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _array(items: dict[str, Any], most: int) -> dict[str, Any]:
    return {"type": "array", "items": items, "maxItems": most}


def _unfenced(reply: str) -> str:
    text = reply.strip()
    return text[3:-3].removeprefix("json") if text.startswith("```") and text.endswith("```") else reply


def parse_plan(reply: str, truncated: bool, step: Step, shown: Sequence[Atom], may_look_up: bool) -> Plan:
    if truncated:
        raise InvalidPlan("The reply was cut off at the output limit. Make fewer and shorter changes.")
    try:
        plan = Plan.model_validate_json(_unfenced(reply))
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        if first["type"] == "json_invalid":
            raise InvalidPlan(f"The reply must be one JSON object and nothing else. {first['msg']}.") from None
        cause = "It must not be blank" if first["type"] == "string_pattern_mismatch" else first["msg"]
        raise InvalidPlan(f"{'.'.join(map(str, first['loc'])) or 'The reply'}: {cause}.") from None

    plan.lookups = [query for query in plan.lookups or () if query.strip() and "\0" not in query]
    if plan.lookups and not plan.changes and not may_look_up:
        raise InvalidPlan("No look-ups are left. Give your changes now, or an empty list.")
    ids = [change.id for change in plan.changes if change.id]
    targets = [change.target for change in plan.changes if change.op != "create"]
    if len(set(ids)) < len(ids):
        raise InvalidPlan("Two changes have the same id.")
    for place, change in enumerate(plan.changes):
        if problem := _problem(change, step, shown, set(ids)):
            raise InvalidPlan(f"changes.{place}: {problem}")
    if len(set(targets)) < len(targets):
        raise InvalidPlan("Two changes have the same target.")
    return plan


def _problem(change: PlannedChange, step: Step, shown: Sequence[Atom], ids: set[str]) -> str | None:
    numbers = range(1, len(shown) + 1)
    if step == "extract" and change.op != "create":
        return 'op must be "create".'
    if unknown := [number for number in change.cites if number not in numbers]:
        return f"it cites {unknown[0]}, which was not shown. The numbers run from 1 to {len(shown)}."
    if change.op != "create" and change.target not in numbers:
        return f"{change.op} needs a target from 1 to {len(shown)}."
    if change.op == "revise" and shown[(change.target or 0) - 1].origin != "organization":
        return f"{change.target} is a fact, and only a topic can be revised. Use supersede, or create."
    for link in change.links or ():
        if link.to not in ids and shown_target(link, shown) is None:
            return "a link's `to` must be the id of a change, or a number that was shown."
    return None


def shown_target(link: PlannedLink, shown: Sequence[Atom]) -> Atom | None:
    is_number = link.to.isdecimal() and len(link.to) < 9
    return shown[int(link.to) - 1] if is_number and 1 <= int(link.to) <= len(shown) else None
