"""Values from the text protocol. PyMySQL's own converters would turn TIME into a duration and hide zero dates."""

from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import partial
from typing import Any

from pymysql.constants import FIELD_TYPE, FLAG

Loader = Callable[[bytes], object]

_BINARY_CHARSET = 63
_VECTOR = 242
_UTC = frozenset({"UTC", "+00:00", "Etc/UTC"})


def _text(data: bytes) -> str:
    return data.decode(errors="backslashreplace")


def _decimal(data: bytes) -> Decimal:
    return Decimal(data.decode())


def _moment(data: bytes) -> str:
    """A zero date is no ISO date, and stays as the server writes it."""
    text = data.decode()
    return text if "-00" in text else text.replace(" ", "T")


_NUMBERS: dict[int, tuple[str, Loader]] = {
    FIELD_TYPE.TINY: ("tinyint", int),
    FIELD_TYPE.SHORT: ("smallint", int),
    FIELD_TYPE.INT24: ("mediumint", int),
    FIELD_TYPE.LONG: ("int", int),
    FIELD_TYPE.LONGLONG: ("bigint", int),
    FIELD_TYPE.DECIMAL: ("decimal", _decimal),
    FIELD_TYPE.NEWDECIMAL: ("decimal", _decimal),
    FIELD_TYPE.FLOAT: ("float", float),
    FIELD_TYPE.DOUBLE: ("double", float),
    FIELD_TYPE.YEAR: ("year", int),
}
_OTHERS: dict[int, tuple[str, Loader]] = {
    FIELD_TYPE.DATE: ("date", _text),
    FIELD_TYPE.NEWDATE: ("date", _text),
    FIELD_TYPE.TIME: ("time", _text),
    FIELD_TYPE.DATETIME: ("datetime", _moment),
    FIELD_TYPE.TIMESTAMP: ("timestamp", _moment),
    FIELD_TYPE.JSON: ("json", _text),
    FIELD_TYPE.GEOMETRY: ("geometry", bytes),
    FIELD_TYPE.NULL: ("null", _text),
    _VECTOR: ("vector", bytes),
}
# As text, and as bytes. Only the character set tells the two apart.
_STRINGS = {
    FIELD_TYPE.STRING: ("char", "binary"),
    FIELD_TYPE.VARCHAR: ("varchar", "varbinary"),
    FIELD_TYPE.VAR_STRING: ("varchar", "varbinary"),
}


def type_of(field: Any) -> tuple[str, Loader]:
    """The name of a result column's type, and how to read its values."""
    if known := _NUMBERS.get(field.type_code) or _OTHERS.get(field.type_code):
        return known
    if field.type_code == FIELD_TYPE.BIT:
        return "bit", bytes if field.table_name else partial(_computed_bits, field)
    if field.flags & (FLAG.ENUM | FLAG.SET):
        return "enum" if field.flags & FLAG.ENUM else "set", _text
    as_text, as_bytes = _STRINGS.get(field.type_code, ("text", "blob"))
    return (as_bytes, bytes) if field.charsetnr == _BINARY_CHARSET else (as_text, _text)


def caveats(types: Sequence[str], zone: str) -> list[str]:
    """What the server leaves out when it writes a value as text."""
    notes = []
    if "float" in types:
        notes.append("The server rounds FLOAT to 6 digits; select x + 0e0 for all of them.")
    if "timestamp" in types and zone not in _UTC:
        notes.append(f"TIMESTAMP values are in the time zone {zone}.")
    return notes


def _computed_bits(field: Any, data: bytes) -> bytes:
    """For some expressions, such as COALESCE, the server declares BIT but sends the number's decimal digits."""
    width = (field.length + 7) // 8
    may_be_bits = len(data) == width and not int.from_bytes(data) >> field.length and not field.flags & FLAG.BINARY
    if may_be_bits or not data.isdigit():
        return data
    number = int(data)
    return number.to_bytes(max(width, (number.bit_length() + 7) // 8))
