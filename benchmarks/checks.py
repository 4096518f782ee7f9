"""Guards against reporting a figure for something other than what was meant to be measured."""

from __future__ import annotations

from collections.abc import Sequence

import atom_memory as am


def indexed_items(result: am.Page | am.Recall) -> Sequence[am.Atom]:
    """A failing embedder fails no call, so a result from words alone could pass for one that used vectors."""
    if result.diagnostics.index == "pending":
        raise AssertionError("The vector index is incomplete: the embedder has failed.")
    return result.items
