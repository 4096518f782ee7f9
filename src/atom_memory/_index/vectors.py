"""One embedder's vectors for one policy: int8 rows by slot, saved in blocks of successive seqs."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from .._values.errors import StorageError
from .arrays import NONE, Array, Slots, distinct, grown, highest

_CENTRE_SAMPLE = 2048
_SIGNS_AT_ONCE = 256
_LEAST_STEP = 256
_FIRST_WITH_SELECTORS = (1, 16)  # macOS 14 and earlier get an older faiss

# Small, so that a single write rewrites little.
BLOCK = 32
_CHUNK = 512
_EXACT_CELLS = 2048 * 384
_FEWEST_SIGNS = 128
_SIGNS_FOR_ONE_EXACT = 64  # how many vectors the scan covers in the time of one exact product
_RESCORED = 4


@contextmanager
def _on_one_core() -> Iterator[None]:
    """Keeps this thread's faiss calls on one core. OpenMP's threads spin when idle, and hang a forked child."""
    import faiss

    before = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)
    try:
        yield
    finally:
        faiss.omp_set_num_threads(before)


class SignScanner:
    """A first pass over many vectors that looks at one sign bit for each dimension.

    faiss's fast-scan does the work. Its 4-bit codebook is set to the 16 sign patterns of four dimensions, so a code is
    just the packed signs and nothing is trained. It covers the slots below a boundary. Both that and the centre follow
    from the data alone, so processes agree.
    """

    def __init__(self, dimensions: int) -> None:
        self._width = -(-dimensions // 8) * 8
        self._signs: Array = np.zeros((1, self._width // 8), np.uint8)
        self._centre: Array = np.zeros(dimensions, np.float32)
        self._index: Any = None
        self._boundary = self._end = self._scanned = 0
        self._backlog: list[Array] = []

    def note(self, slots: Array) -> None:
        """Notes slots that got vectors. Until the faiss index is rebuilt with them, every scan returns them."""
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
            slots = self._index.search(query, min(asked, self._boundary))[1][0]
            slots = slots[(slots >= 0) & (slots < len(wanted))]
            passing: Array = slots[wanted[slots]][:count]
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
        for start in range(0, len(slots), _SIGNS_AT_ONCE):
            chunk = slots[start : start + _SIGNS_AT_ONCE]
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


@cache
def block_type(dimensions: int) -> np.dtype[np.void]:
    """One row of a block. A scale of zero means that the revision has no vector."""
    return np.dtype([("scale", "<f4"), ("code", "i1", (dimensions,))])


def count_filled(block: bytes) -> int:
    return int(np.count_nonzero(np.ndarray(BLOCK, "<f4", block, strides=len(block) // BLOCK)))


def quantize(vectors: Array) -> Array:
    """Turns vectors into rows of int8 codes with a scale, such that `code * scale` has length one."""
    rows = np.empty(len(vectors), block_type(vectors.shape[1]))
    codes = np.rint(vectors * (127 / np.abs(vectors).max(axis=1, keepdims=True).clip(min=1e-30)))
    rows["code"] = codes
    rows["scale"] = 1 / np.sqrt(np.einsum("ij,ij->i", codes, codes)).clip(min=1)
    return rows


class Vectors:
    def __init__(self, dimensions: int) -> None:
        self.dimensions = dimensions
        self.serial: int | None = None
        self.any = False
        self.codes: Array = np.zeros((1, dimensions), np.int8)
        self.scales: Array = np.zeros(1, np.float32)
        self._scanner = SignScanner(dimensions)

    def size(self) -> int:
        """About how many bytes of memory it takes. The scanner keeps up to three copies of a vector's signs."""
        return self.codes.nbytes * 11 // 8 + self.scales.nbytes

    def reserve(self, size: int) -> None:
        self.codes = grown(self.codes, size)
        self.scales = grown(self.scales, size)

    def put(self, blocks: Sequence[tuple[int, bytes]], known: Slots) -> None:
        """Takes in saved blocks. A revision with no slot yet is skipped, and its block is read again later."""
        if not blocks:
            return
        data, row_type = b"".join(data for _, data in blocks), block_type(self.dimensions)
        if len(data) != len(blocks) * BLOCK * row_type.itemsize:
            raise StorageError("The saved vectors do not fit this embedder's dimensions. Rebuild the indexes.")
        rows = np.frombuffer(data, row_type)
        slots = known.of((np.array([block for block, _ in blocks])[:, None] * BLOCK + np.arange(BLOCK)).ravel())
        if not (held := slots != NONE).all():
            rows, slots = rows[held], slots[held]
        self._scanner.note(slots[(rows["scale"] > 0) & (self.scales[slots] == 0)])
        self.codes[slots] = rows["code"]
        self.scales[slots] = rows["scale"]
        self.any = True

    def cosines(self, query: Array, slots: Array) -> Array:
        """Returns the cosine of each slot's vector with the query, or NaN where a revision has no vector."""
        products = np.empty(len(slots), np.float32)
        # In chunks that stay in the processor's cache, and below the size at which BLAS wakes its threads.
        for start in range(0, len(slots), _CHUNK):
            codes = self.codes.take(slots[start : start + _CHUNK], axis=0)
            np.matmul(codes.astype(np.float32), query, out=products[start : start + _CHUNK])
        scales = self.scales[slots]
        products *= scales
        products[scales == 0] = np.nan
        return products

    def nearest(self, query: Array, count: int, allowed: Array, allowed_count: int) -> Array:
        """The allowed slots that are closest to the query, closest first."""
        wanted = count * _RESCORED
        few = max(_EXACT_CELLS // self.dimensions, len(allowed) // _SIGNS_FOR_ONE_EXACT, wanted)
        if allowed_count <= few or self.dimensions < _FEWEST_SIGNS:
            slots = np.flatnonzero(allowed)
        else:
            slots = self._scanner.scan(self.codes, self.scales, query, wanted, allowed, allowed_count)
        slots = slots[self.scales[slots] > 0]
        cosines = self.cosines(query, slots)
        best = highest(cosines, count)
        ordered: Array = slots[best[(-cosines[best]).argsort()]]
        return ordered
