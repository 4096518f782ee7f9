"""Our own export. It is recognised only to refuse it: read as plain messages, it would lose its links and history."""

import re
from typing import NoReturn

from atom_memory import InvalidInput

from ..recognising import Candidate, Format
from ..state import ImportState

_HEADER = re.compile(r'"format"\s*:\s*"atom-memory-export"')


def _recognises(candidate: Candidate) -> bool:
    return candidate.is_json and bool(_HEADER.search(candidate.head.lstrip().partition("\n")[0][:200]))


def _refuse(candidate: Candidate, state: ImportState) -> NoReturn:
    raise InvalidInput(f"{candidate.file.label} is an Atom Memory export. Read it with `atom-memory restore`.")


FORMAT = Format("Atom Memory export", _recognises, _refuse)
