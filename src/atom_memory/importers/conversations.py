"""What the exports of ChatGPT and Claude share: the names of their files, and conversations that branch."""

import re
from collections.abc import Sequence

from atom_memory import InvalidInput

from .files import File
from .recognising import Export

_FILE_NAME = re.compile(r"conversations(-\d+)?\.json")


def find_conversations(files: Sequence[File]) -> Export | None:
    """The other files of such an export hold settings and attachments."""
    found = [file for file in files if _FILE_NAME.fullmatch(file.path.name)]
    return Export(found) if found else None


def path_to(leaf: str | None, parents: dict[str, str | None]) -> list[str]:
    """The branch of a conversation's tree that ends at this leaf, from its start."""
    path: dict[str, None] = {}
    while leaf in parents and leaf is not None:
        if leaf in path:
            raise InvalidInput("its messages form a loop.")
        path[leaf] = None
        leaf = parents[leaf]
    return list(reversed(path))
