"""A segment: what the index knows of one span of the log, apart from vectors."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import safetensors
import safetensors.numpy

from .._db.log import weight_of
from .._rules import standing
from .._values.atoms import OriginCode, Revision
from .._values.checks import to_json
from .._values.errors import StorageError
from .arrays import NONE, Array
from .words import Postings, is_first_person, is_stop, terms_of

# The bytes of log in one segment. It is small, since a purge rewrites each segment that it touches, and a new process
# tokenises the log after the last one.
SEGMENT_WEIGHT = 512 << 10
UNDATED = np.iinfo(np.int32).min

COLUMNS = {
    "root": np.int32,
    "state": np.uint8,
    "origin": np.uint8,
    "committed": np.int64,
    "time": np.int64,
    "utc_offset": np.int32,
    "author": np.int32,
    "author_id": np.int32,
    "thread": np.int32,
    "ingested": np.bool_,
    "spoken": np.bool_,
    "asks": np.bool_,
    "personal": np.bool_,
    "message": np.int32,
    "length": np.uint16,
    "size": np.float32,
}
NAMED = ("author", "author_id", "thread")


class Names(dict[str, int]):
    """Numbers strings as they are first asked for. The empty string is 0."""

    def __init__(self) -> None:
        super().__init__({"": 0})

    def __missing__(self, name: str) -> int:
        code = self[name] = len(self)
        return code

    def codes(self, names: Iterable[str]) -> Array:
        return np.fromiter(map(self.__getitem__, names), np.int32)


@dataclass(frozen=True)
class Segment:
    """It covers the log from `start` up to `stop`, and has a slot for each of `seqs`, counted from 0.

    `links` has a row of slot, target, role and kind for each link. Roles and the NAMED columns index `names`.
    Targets, roots and messages are seqs, since they may lie in other segments.
    """

    start: int
    stop: int
    seqs: Array
    columns: dict[str, Array]
    links: Array
    names: list[str]
    postings: Postings

    @classmethod
    def build(cls, start: int, stop: int, rows: Sequence[Revision]) -> "Segment":
        of = Revision._make(zip(*rows, strict=True) if rows else [()] * len(Revision._fields))._asdict()
        terms, places = terms_of([row.text if standing.is_findable(row) else "" for row in rows])
        names = Names()
        values = {
            **{name: of[name] for name in ("root", "state", "origin", "committed", "time")},
            **{name: names.codes(of[name]) for name in NAMED},
            "utc_offset": [UNDATED if offset is None else offset for offset in of["utc_offset"]],
            # Messages with an author but no thread are one conversation. Notes without a thread are none.
            "spoken": [
                row.origin == OriginCode.SOURCE and bool(row.thread or (row.author and row.part is not None))
                for row in rows
            ],
            "ingested": [part is not None for part in of["part"]],
            "asks": ["?" in text or "？" in text for text in of["text"]],
            "personal": np.bincount(places[is_first_person(terms)], minlength=len(rows)) > 0,
            "message": [row.message_root for row in rows],
            "length": np.bincount(places[~is_stop(terms)], minlength=len(rows)).clip(max=0xFFFF),
            "size": [len(text.encode()) for text in of["text"]],
        }
        columns: dict[str, Array] = {name: np.asarray(values[name], dtype) for name, dtype in COLUMNS.items()}
        links = [
            (slot, link.root, names[link.role], link.kind)
            for slot, row in enumerate(rows)
            if row.links_json
            for link in row.links
        ]
        seqs, postings = np.array(of["seq"], np.int32), Postings.build(terms, places)
        return cls(start, stop, seqs, columns, np.array(links, np.int32).reshape(-1, 4), list(names), postings)

    def without(self, seqs: Array) -> "Segment":
        """Returns a copy with no trace of these revisions, nor any name or term that only they had."""
        kept = ~np.isin(self.seqs, seqs)
        gone = np.flatnonzero(~kept)
        columns = {name: column[kept] for name, column in self.columns.items()}
        links = self.links[kept[self.links[:, 0]]]
        links[:, 0] -= gone.searchsorted(links[:, 0])
        used = np.unique(np.concatenate([[0], links[:, 2], *(columns[name] for name in NAMED)]))
        recode = np.full(len(self.names), NONE, np.int32)
        recode[used] = np.arange(len(used))
        links[:, 2] = recode[links[:, 2]]
        columns.update({name: recode[columns[name]] for name in NAMED})
        names = [self.names[code] for code in used]
        return Segment(self.start, self.stop, self.seqs[kept], columns, links, names, self.postings.without(gone))

    def dump(self) -> bytes:
        names = np.frombuffer(to_json(self.names).encode(), np.uint8)
        postings = self.postings._replace(slots=self.postings.slots.astype(np.min_scalar_type(len(self.seqs))))
        arrays = {**self.columns, **postings._asdict(), "seqs": self.seqs, "links": self.links, "names": names}
        return safetensors.numpy.save(arrays)

    @classmethod
    def load(cls, start: int, stop: int, data: bytes) -> "Segment":
        try:
            arrays = safetensors.numpy.load(data)
        except safetensors.SafetensorError as error:
            raise StorageError(f"A saved index segment is damaged ({error}). Rebuild the indexes.") from error
        postings = Postings(arrays["terms"], arrays["bounds"], arrays["slots"].astype(np.int32), arrays["counts"])
        columns, names = {name: arrays[name] for name in COLUMNS}, json.loads(arrays["names"].tobytes())
        return cls(start, stop, arrays["seqs"], columns, arrays["links"], names, postings)


def cut(rows: Iterable[Revision], start: int, stop: int, *, least: int = 0) -> Iterator[Segment]:
    """Cover these revisions with segments of bounded size. A last one that weighs under `least` is left out."""
    batch: list[Revision] = []
    weight = 0
    for row in rows:
        batch.append(row)
        weight += weight_of(row)
        if weight >= SEGMENT_WEIGHT:
            yield Segment.build(start, row.seq + 1, batch)
            start, batch, weight = row.seq + 1, [], 0
    if batch and weight >= least:
        yield Segment.build(start, stop, batch)
