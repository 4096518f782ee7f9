"""The state of one pass over a history: its options, and what the formats found and skipped."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import tzinfo
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError

from atom_memory import InvalidInput, Message

from .times import DateOrder

_PROBLEMS_KEPT = 20


def _storable(text: Any) -> Any:
    """Drops NUL and replaces half an emoji. Apps export both, and refusing would leave the user no way to import."""
    return text.replace("\0", "").encode(errors="replace").decode() if isinstance(text, str) else text


Text = Annotated[str, BeforeValidator(lambda text: "" if text is None else _storable(text))]


class Record(BaseModel):
    """The part of an app's export that we read."""

    model_config = ConfigDict(coerce_numbers_to_str=True)


R = TypeVar("R", bound=Record)


@dataclass
class ImportState:
    """Formats read the options from it, and note in it what the import's report should say."""

    zone: tzinfo | None
    date_order: DateOrder | None
    thread: str | None
    threads_were_chosen: bool
    place: str = ""  # the file and line of the last message, for error messages
    formats: dict[str, None] = field(default_factory=dict)
    skipped: Counter[str] = field(default_factory=Counter)
    ignored_fields: dict[str, None] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    # The threads of the files that `mirror` keeps in step, and whether each is prose, which people reword.
    mirrored: dict[str, bool] = field(default_factory=dict)
    # The hash of each plain message's text, by the hash of its thread and id, to notice an id that is used twice.
    texts: dict[int, int] = field(default_factory=dict)
    users: dict[str, None] = field(default_factory=dict)  # whose memories the files hold

    def skip(self, reason: str, count: int = 1) -> None:
        if count:
            self.skipped[reason] += count

    def each(
        self, records: Iterable[tuple[str, Any]], model: type[R], convert: Callable[[R], Iterable[Message]]
    ) -> Iterator[Message]:
        """Validates and converts each record. A bad one is skipped and reported, and the rest are still read."""
        for self.place, record in records:
            try:
                messages = list(convert(model.model_validate(record)))
            except (ValidationError, InvalidInput) as error:
                self.skip("unreadable record")
                if len(self.problems) < _PROBLEMS_KEPT:
                    self.problems.append(f"{self.place}: {cause_of(error)}")
            else:
                yield from messages


def cause_of(error: ValidationError | InvalidInput) -> str:
    if isinstance(error, InvalidInput):
        return str(error)
    first = error.errors(include_input=False)[0]
    return f"{'.'.join(map(str, first['loc'])) or 'the record'}: {first['msg']}."
