"""A citation must lie within the token's inputs, within its source, and on character boundaries."""

from collections.abc import Sequence

from .._model.atoms import Cite
from .._model.errors import InvalidInput
from .._model.inputs import Basis, InputToken
from .._model.revision import StoredCite
from .._storage.contents import Contents
from .._storage.snapshot import Snapshot


def check_citations(snapshot: Snapshot, cites: Sequence[Cite], text: str, token: InputToken | None) -> list[StoredCite]:
    stored = []
    quoted = text.encode() if cites else b""
    for cite in cites:
        source = snapshot.require(cite.ref)
        if token is not None and not any((source.seq, basis) in token.inputs for basis in Basis):
            raise InvalidInput(f"{cite.ref} is cited but is not among the token's inputs. Cite only what was shown.")
        contents = Contents(snapshot, source)
        start, end = cite.start or 0, contents.size if cite.end is None else cite.end
        if not start < end <= contents.size:
            raise InvalidInput(f"Bytes {start} to {end} are no span of {cite.ref}, which has {contents.size} bytes.")
        if contents.boundary(start) != start or contents.boundary(end) != end:
            raise InvalidInput(f"Bytes {start} to {end} of {cite.ref} split a character. Count in UTF-8 bytes.")
        verbatim = not contents.is_blob and end - start == len(quoted) and contents.read(start, end) == quoted
        whole = cite.start is None and cite.end is None
        stored.append(StoredCite(source.seq, source.root, None if whole else start, None if whole else end, verbatim))
    return stored
