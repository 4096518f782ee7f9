"""The public names that the Writer is built on.

`atom_memory` itself exports the Writer, so taking them from there would make the imports a circle.
"""

from atom_memory._context.token_count import estimate_tokens
from atom_memory._followers.writer_queue import Failure, Period, PeriodBounds
from atom_memory._host.host import MemoryHost
from atom_memory._host.memory import Backlog, Memory
from atom_memory._values.atoms import Atom, Link, Local
from atom_memory._values.errors import AtomMemoryError, InvalidInput, LeaseLost, NotFound, RevisionConflict
from atom_memory._values.inputs import InputToken
from atom_memory._values.results import Page
from atom_memory._values.where import Where
from atom_memory._write.changes import Create, Retire, Revise, Supersede

__all__ = [
    "Atom",
    "AtomMemoryError",
    "Backlog",
    "Create",
    "Failure",
    "InputToken",
    "InvalidInput",
    "LeaseLost",
    "Link",
    "Local",
    "Memory",
    "MemoryHost",
    "NotFound",
    "Page",
    "Period",
    "PeriodBounds",
    "Retire",
    "Revise",
    "RevisionConflict",
    "Supersede",
    "Where",
    "estimate_tokens",
]
