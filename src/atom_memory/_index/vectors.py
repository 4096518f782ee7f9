"""One embedder's vectors for one policy: int8 rows by slot, saved in blocks of successive seqs."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from .._model.errors import StorageError
from .arrays import NONE, Array, grown, highest
from .signs import SignScanner
from .slots import Slots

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

    def put(self, blocks: Sequence[tuple[int, bytes]], known: Slots) -> None:
        """Vectors of revisions that have no slot yet are passed over. Their block is read again when they have."""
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
        """NaN where a revision has no vector."""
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
