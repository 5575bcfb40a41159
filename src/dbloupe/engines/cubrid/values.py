"""From the driver's cells to the values that the database holds."""

import codecs
import struct
from collections.abc import Callable, Sequence
from typing import Any

from pycubrid.constants import CUBRIDDataType as Type

from dbloupe.engines.cubrid.driver import DATE_TYPES, read_date
from dbloupe.model.values import PartialBytes

# Far more than a reply shows of one cell.
LOB_BYTES = 2**18

ReadLob = Callable[[bytes, int], bytes]

_NAMES = {kind.value: kind.name.lower() for kind in Type} | {
    Type.STRING: "varchar",
    Type.VARNCHAR: "nchar varying",
    Type.VARBIT: "bit varying",
    Type.SHORT: "smallint",
    Type.INT: "integer",
    Type.NULL: "null",
}
_COLLECTIONS = frozenset({Type.SET, Type.MULTISET, Type.SEQUENCE})
_MIXED_COLLECTION = "CUBRID also sends a collection of mixed types as null; CAST(c AS SEQUENCE(VARCHAR)) shows one."
_LONG_LOB = f"Only the first {LOB_BYTES} bytes of a LOB are read."


def type_name(kind: int) -> str:
    return _NAMES.get(kind, "unknown")


class RowReader:
    def __init__(self, kinds: Sequence[int], read_lob: ReadLob, codec: str) -> None:
        self._kinds = kinds
        self._read_lob = read_lob
        self._codec = codec
        self.notes: list[str] = []

    def __call__(self, row: Sequence[Any]) -> list[object]:
        return [self._value(kind, cell) for kind, cell in zip(self._kinds, row, strict=True)]

    def _value(self, kind: int, cell: Any) -> object:
        if cell is None:
            if kind in _COLLECTIONS:
                self._note(_MIXED_COLLECTION)
            return None
        if kind in DATE_TYPES and isinstance(cell, bytes):
            if any(cell[:6]):
                return read_date(kind, cell)
            return "0000-00-00" if kind == Type.DATE else "0000-00-00 00:00:00"
        if kind == Type.FLOAT:
            return _shortest_single(cell)
        if isinstance(cell, dict):
            return self._lob(cell)
        if isinstance(cell, list | frozenset):
            return [self._lob(item) if isinstance(item, dict) else item for item in cell] if kind != Type.SET else cell
        return cell

    def _lob(self, handle: dict[str, Any]) -> str | bytes:
        """The content. The handle itself would give away a path on the database's host."""
        whole = handle["lob_length"] <= LOB_BYTES
        content = self._read_lob(handle["packed_lob_handle"], min(handle["lob_length"], LOB_BYTES))
        if not whole:
            self._note(_LONG_LOB)
            content = PartialBytes(content)
            content.whole_size = handle["lob_length"]
        if handle["lob_type"] == Type.BLOB:
            return content
        return codecs.getincrementaldecoder(self._codec)("replace").decode(content, final=whole)

    def _note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)


def _shortest_single(widened: float) -> float:
    """1.1, where the driver's double says 1.100000023841858."""
    candidates = (float(f"{widened:.{digits}g}") for digits in range(1, 10))
    return next((each for each in candidates if struct.pack("f", each) == struct.pack("f", widened)), widened)
