"""One embedder's vectors for one policy: int8 rows by seq, saved in blocks."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from .._model.errors import StorageError
from .arrays import Array, grown, highest
from .signs import SignScanner

# Small, so that a single write rewrites little.
BLOCK = 32
_CHUNK = 512
_EXACT_CELLS = 2048 * 384
_FEWEST_SIGNS = 128
_SIGNS_FOR_ONE_EXACT = 64  # how many vectors the scan covers in the time of one exact product
_RESCORED = 4


@cache
def block_type(dimensions: int) -> np.dtype[np.void]:
    """One row of a block. A scale of zero means that the revision has no vector."""
    return np.dtype([("scale", "<f4"), ("code", "i1", (dimensions,))])


def count_filled(block: bytes) -> int:
    return int(np.count_nonzero(np.ndarray(BLOCK, "<f4", block, strides=len(block) // BLOCK)))


def quantize(vectors: Array) -> Array:
    """Rows whose `code * scale` has length one."""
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
        """In bytes. The scanner keeps up to three copies of a vector's signs."""
        return self.codes.nbytes * 11 // 8 + self.scales.nbytes

    def reserve(self, size: int) -> None:
        self.codes = grown(self.codes, size)
        self.scales = grown(self.scales, size)

    def put(self, blocks: Sequence[tuple[int, bytes]]) -> None:
        if not blocks:
            return
        data, row_type = b"".join(data for _, data in blocks), block_type(self.dimensions)
        if len(data) != len(blocks) * BLOCK * row_type.itemsize:
            raise StorageError("The saved vectors do not fit this embedder's dimensions. Rebuild the indexes.")
        rows = np.frombuffer(data, row_type)
        seqs = (np.array([block for block, _ in blocks])[:, None] * BLOCK + np.arange(BLOCK)).ravel()
        self.reserve(int(seqs.max()) + 1)
        self._scanner.note(seqs[(rows["scale"] > 0) & (self.scales[seqs] == 0)])
        self.codes[seqs] = rows["code"]
        self.scales[seqs] = rows["scale"]
        self.any = True

    def cosines(self, query: Array, seqs: Array) -> Array:
        """NaN where a revision has no vector."""
        products = np.empty(len(seqs), np.float32)
        # In chunks that stay in the processor's cache, and below the size at which BLAS wakes its threads.
        for start in range(0, len(seqs), _CHUNK):
            codes = self.codes.take(seqs[start : start + _CHUNK], axis=0)
            np.matmul(codes.astype(np.float32), query, out=products[start : start + _CHUNK])
        scales = self.scales[seqs]
        products *= scales
        products[scales == 0] = np.nan
        return products

    def nearest(self, query: Array, count: int, allowed: Array, allowed_count: int) -> Array:
        """The allowed seqs that are closest to the query, closest first."""
        wanted = count * _RESCORED
        few = max(_EXACT_CELLS // self.dimensions, len(allowed) // _SIGNS_FOR_ONE_EXACT, wanted)
        if allowed_count <= few or self.dimensions < _FEWEST_SIGNS:
            seqs = np.flatnonzero(allowed)
        else:
            seqs = self._scanner.scan(self.codes, self.scales, query, wanted, allowed, allowed_count)
        seqs = seqs[self.scales[seqs] > 0]
        cosines = self.cosines(query, seqs)
        best = highest(cosines, count)
        ordered: Array = seqs[best[(-cosines[best]).argsort()]]
        return ordered
