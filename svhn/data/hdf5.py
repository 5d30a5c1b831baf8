"""Reads thousands of tiny HDF5 objects at once, with NumPy.

The HDF5 library spends tens of microseconds opening an object, and `extra`'s annotations are four
million of them. An object reference is only a file address, so the few structures that MATLAB writes
(version 1 headers, symbol tables, compact or contiguous storage) can be followed for all objects in
step. Anything else raises `UnusualLayout`.
"""

import numpy as np
from jaxtyping import Int, UInt8

Addresses = Int[np.ndarray, " objects"]

_DATATYPE, _LAYOUT, _CONTINUATION, _SYMBOL_TABLE = 0x03, 0x08, 0x10, 0x11
_COMPACT, _CONTIGUOUS = 0, 1
_MOST_MESSAGES = 32
_SYMBOL_BYTES = 40
# The start of a datatype message: version 1 and class, then little-endian, then the size.
UINT16, FLOAT64, REFERENCE = (0x0010, 2), (0x2011, 8), (0x0017, 8)


class UnusualLayout(Exception):
    """The objects are not stored in the plain way that this reader follows."""


def _require(condition: np.ndarray | np.bool_) -> None:
    if not np.all(condition):
        raise UnusualLayout


class ObjectReader:
    """An HDF5 file with 8-byte addresses, which count from the end of its user block."""

    def __init__(self, content: UInt8[np.ndarray, " bytes"], user_block: int) -> None:
        self._bytes = content[user_block:]

    def members(self, groups: Addresses, names: list[str]) -> list[Addresses]:
        """The address of each named member, in groups that have exactly these members."""
        table = self._message(groups, _SYMBOL_TABLE)
        tree, heap = self._read(table), self._read(table + 8)
        _require(self._read(tree, "S8") == b"TREE\0\0\1")  # a leaf with one child
        node, strings = self._read(tree + 32), self._read(heap + 24)
        _require(self._read(node + 6, "<u2") == len(names))
        found = {}
        for position, name in enumerate(sorted(names)):
            symbol = node + 8 + position * _SYMBOL_BYTES
            _require(self._read(strings + self._read(symbol), f"S{len(name) + 1}") == name.encode())
            found[name] = self._read(symbol + 8)
        return [found[name] for name in names]

    def has_type(self, datasets: Addresses, datatype: tuple[int, int]) -> np.ndarray:
        message = self._message(datasets, _DATATYPE)
        return (self._read(message, "<u2") == datatype[0]) & (self._read(message + 4, "<u4") == datatype[1])

    def values(self, datasets: Addresses, dtype: str) -> tuple[np.ndarray, Int[np.ndarray, " objects"]]:
        """The elements of all the datasets end to end, and how many each one has."""
        layout = self._message(datasets, _LAYOUT)
        storage = self._read(layout + 1, "u1")
        _require((self._read(layout, "u1") == 3) & np.isin(storage, (_COMPACT, _CONTIGUOUS)))
        starts, sizes = layout + 4, self._read(layout + 2, "<u2").astype(np.int64)
        apart = storage == _CONTIGUOUS
        starts[apart], sizes[apart] = self._read(layout[apart] + 2), self._read(layout[apart] + 10)
        _require((sizes > 0) & (sizes < 4096))
        width = np.dtype(dtype).itemsize
        counts = sizes // width
        within = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
        return self._read(np.repeat(starts, counts) + within * width, dtype), counts

    def _read(self, addresses: Addresses, dtype: str = "<i8") -> np.ndarray:
        count = len(self._bytes) - np.dtype(dtype).itemsize + 1
        _require((addresses >= 0) & (addresses < count))
        return np.ndarray(count, dtype, self._bytes, strides=1)[addresses]

    def _message(self, objects: Addresses, kind: int) -> Addresses:
        """Where the body of each object's first header message of this kind starts."""
        _require(self._read(objects, "u1") == 1)
        found = np.zeros_like(objects)
        waiting = np.arange(len(objects))
        at = objects + 16
        end = at + self._read(objects + 8, "<u4")
        next_at, next_size = np.zeros_like(at), np.zeros_like(at)
        for _ in range(_MOST_MESSAGES):
            kinds = self._read(at, "<u2")
            found[waiting] = at + 8
            continues = kinds == _CONTINUATION
            next_at[continues], next_size[continues] = (self._read(at[continues] + skip) for skip in (8, 16))
            at = at + 8 + self._read(at + 2, "<u2")
            waiting, at, end, next_at, next_size = (
                column[kinds != kind] for column in (waiting, at, end, next_at, next_size)
            )
            if not len(waiting):
                return found
            done = at >= end
            _require(next_size[done] > 0)
            at[done], end[done], next_size[done] = next_at[done], (next_at + next_size)[done], 0
        raise UnusualLayout
