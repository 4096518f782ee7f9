"""One pass over a history: its options, and what the formats have to report."""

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
    """Apps cut emoji in half, and the user cannot repair an export."""
    return text.replace("\0", "").encode(errors="replace").decode() if isinstance(text, str) else text


Text = Annotated[str, BeforeValidator(lambda text: "" if text is None else _storable(text))]


class Record(BaseModel):
    """The part of an app's export that we read."""

    model_config = ConfigDict(coerce_numbers_to_str=True)


R = TypeVar("R", bound=Record)


@dataclass
class ImportState:
    """`place` is where the last message came from. `mirrored` are the threads that must end up just like their file."""

    zone: tzinfo | None
    date_order: DateOrder | None
    thread: str | None
    threads_were_chosen: bool
    place: str = ""
    formats: dict[str, None] = field(default_factory=dict)
    skipped: Counter[str] = field(default_factory=Counter)
    ignored_fields: dict[str, None] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    mirrored: dict[str, bool] = field(default_factory=dict)  # whether each is prose, which people reword
    texts: dict[int, int] = field(default_factory=dict)  # hashes, by the hash of thread and id
    users: dict[str, None] = field(default_factory=dict)

    def skip(self, reason: str, count: int = 1) -> None:
        if count:
            self.skipped[reason] += count

    def each(
        self, records: Iterable[tuple[str, Any]], model: type[R], convert: Callable[[R], Iterable[Message]]
    ) -> Iterator[Message]:
        """One bad record of an app's export is reported, and does not lose the rest."""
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


def path_to(leaf: str | None, parents: dict[str, str | None]) -> list[str]:
    """The branch of a conversation's tree that ends at this leaf, from its start."""
    path: dict[str, None] = {}
    while leaf in parents and leaf is not None:
        if leaf in path:
            raise InvalidInput("its messages form a loop.")
        path[leaf] = None
        leaf = parents[leaf]
    return list(reversed(path))
