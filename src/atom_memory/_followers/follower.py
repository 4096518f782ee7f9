"""What a follower of the log declares."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Container, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from .._db.database import Executor, Transaction
from .._values.atoms import Revision

SEQ = range(2**31 - 64)
# What a restored column may hold: a range of whole numbers or of fractions, a pattern, or a type such as `str | None`.
Allowed = range | tuple[float, float] | re.Pattern[str] | Any


class Exported(NamedTuple):
    """A table's rows in an export: their `type` there, and their columns, which start with the table's key."""

    type: str
    columns: Mapping[str, Allowed]


class Follower(ABC):
    """Keeps tables of its own beside a policy's log.

    Commit, purge, export and check each loop over all followers. Creating, copying and erasing a policy reach their
    tables through the schema.
    """

    schema: ClassVar[str]  # CREATE statements; every key starts with `policy`
    exported: ClassVar[Mapping[str, Exported]]  # by table; a table that is left out is empty after a restore

    @abstractmethod
    def on_commit(
        self, transaction: Transaction, policy_id: int, revised: Sequence[Revision], outdated: Collection[int]
    ) -> None:
        """Called when a commit revises atoms or makes the `outdated` seqs stale.

        A commit of only new atoms causes no call. To find those, keep a position and read the log from there.
        """

    @abstractmethod
    def on_purge(self, transaction: Transaction, policy_id: int, rows: Sequence[Revision]) -> None:
        """Erase all that names or may quote these revisions, which are still in the log."""

    @abstractmethod
    def may_export(self, table: str, row: Mapping[str, Any], subject: str) -> bool:
        """Whether this subject's export gets the row. The operator, who holds the store itself, gets every row."""

    @abstractmethod
    def problems(self, db: Executor, policy_id: int, roots: Container[int]) -> Iterator[str]:
        """Yields what `check` should report about its tables, given the roots of the atoms that exist."""
