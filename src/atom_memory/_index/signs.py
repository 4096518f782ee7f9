"""A first pass over many vectors that looks at one sign bit for each dimension.

faiss's fast-scan does the work. Its 4-bit codebook is set to the 16 sign patterns of four dimensions, so a code is
just the packed signs and nothing is trained.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from .arrays import Array, distinct, grown

_CENTRE_SAMPLE = 2048
_CHUNK = 256
_LEAST_STEP = 256
_FIRST_WITH_SELECTORS = (1, 16)  # macOS 14 and earlier get an older faiss


@contextmanager
def _on_one_core() -> Iterator[None]:
    """OpenMP's threads spin after each call, and a forked child would wait for them for ever. This is per thread."""
    import faiss

    before = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)
    try:
        yield
    finally:
        faiss.omp_set_num_threads(before)


class SignScanner:
    """Covers the slots below a boundary. Both that and the centre follow from the data alone, so processes agree."""

    def __init__(self, dimensions: int) -> None:
        self._width = -(-dimensions // 8) * 8
        self._signs: Array = np.zeros((1, self._width // 8), np.uint8)
        self._centre: Array = np.zeros(dimensions, np.float32)
        self._index: Any = None
        self._boundary = self._end = self._scanned = 0
        self._backlog: list[Array] = []

    def note(self, slots: Array) -> None:
        """These revisions now have vectors. Until the index has them, every scan returns them."""
        self._backlog.append(slots)
        self._end = max(self._end, int(slots.max(initial=-1)) + 1)

    @_on_one_core()
    def scan(self, codes: Array, scales: Array, query: Array, count: int, allowed: Array, allowed_count: int) -> Array:
        if len(self._backlog) != 1:
            self._backlog = [np.concatenate([np.empty(0, np.intp), *self._backlog])]
        step = max(_LEAST_STEP, 1 << self._end.bit_length() >> 9)
        if (boundary := self._end // step * step) > self._boundary or len(self._backlog[0]) > 2 * step:
            self._rebuild(codes, scales, boundary)
        found = self._backlog[0]
        if self._index is not None:
            padded = np.zeros((1, self._width), np.float32)
            padded[0, : len(query)] = query - self._centre
            # A selector slows the scan by half. Where most rows are wanted anyway, the rest are dropped afterwards.
            if min(allowed_count, self._scanned) < 0.8 * self._boundary:
                best = self._best_among(allowed & (scales[: len(allowed)] > 0), padded, count)
            else:
                best = self._index.search(padded, count)[1][0]
            found = distinct(np.concatenate([found, best]))
        found = found[(found >= 0) & (found < len(allowed))]
        wanted: Array = found[allowed[found]]
        return wanted

    def _best_among(self, wanted: Array, query: Array, count: int) -> Array:
        import faiss

        if tuple(map(int, faiss.__version__.split(".")[:2])) >= _FIRST_WITH_SELECTORS:
            bits = np.packbits(wanted, bitorder="little")
            params = faiss.SearchParameters(sel=faiss.IDSelectorBitmap(bits))
            best: Array = self._index.search(query, count, params=params)[1][0]
            return best
        # An older fast scan cannot filter, so ask for more and more until enough of them pass.
        wanted = wanted[: self._boundary]
        asked = 2 * count * self._boundary // max(int(np.count_nonzero(wanted)), 1)
        while True:
            seqs = self._index.search(query, min(asked, self._boundary))[1][0]
            seqs = seqs[(seqs >= 0) & (seqs < len(wanted))]
            passing: Array = seqs[wanted[seqs]][:count]
            if len(passing) == count or asked >= self._boundary:
                return passing
            asked *= 4

    def _rebuild(self, codes: Array, scales: Array, boundary: int) -> None:
        import faiss

        [waiting] = self._backlog
        slots, self._backlog = waiting[waiting < boundary], [waiting[waiting >= boundary]]
        if boundary.bit_length() != self._boundary.bit_length() or len(slots) > self._scanned:
            # Sentence vectors share a large common part, which would fix most signs. It is found anew at each doubling.
            slots, self._scanned = np.flatnonzero(scales[:boundary]), 0
            early = slots[: max(int(slots.searchsorted(1 << boundary.bit_length() >> 1)), _LEAST_STEP)]
            if len(sample := early[:: len(early) // _CENTRE_SAMPLE + 1]):
                self._centre = (codes[sample] * scales[sample, None]).mean(axis=0)
        self._signs = grown(self._signs, boundary)
        for start in range(0, len(slots), _CHUNK):
            chunk = slots[start : start + _CHUNK]
            vectors = codes.take(chunk, axis=0).astype(np.float32)
            vectors *= scales[chunk, None]
            self._signs[chunk] = np.packbits(vectors > self._centre, axis=1, bitorder="little")
        self._boundary, self._scanned = boundary, self._scanned + len(slots)

        plain = faiss.IndexPQ(self._width, self._width // 4, 4, faiss.METRIC_INNER_PRODUCT)
        patterns = (np.arange(16)[:, None] >> np.arange(4) & 1).astype(np.float32) * 2 - 1
        faiss.copy_array_to_vector(np.tile(patterns.ravel(), self._width // 4), plain.pq.centroids)
        plain.is_trained = True
        plain.add_sa_codes(self._signs[:boundary])
        self._index = faiss.IndexPQFastScan(plain)
        # The fast-scan index keeps a pointer into the plain one's codes.
        self._index.referenced_objects = [plain]
