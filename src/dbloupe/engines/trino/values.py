"""Values as Trino sends them, made exact. The client's own conversion rounds times to microseconds."""

import re
from base64 import b64decode
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from dbloupe.model.values import exact, json_text

Reader = Callable[[Any], object]

_TIMESTAMP = re.compile(r"(?P<date>\S+) (?P<time>\S+)(?: (?P<zone>\S+))?")
_NO_OFFSET = (
    "A time with a [zone] but no offset may stand for two moments, as when clocks go back. "
    "Select it AT TIME ZONE 'UTC' to tell."
)


@dataclass(frozen=True, slots=True)
class _Object:
    """A map or a row. Only the outermost becomes text, or each level would escape the one within it again."""

    members: Mapping[Any, object]

    def __str__(self) -> str:
        return json_text(_as_json(self))


def _as_json(value: object) -> object:
    if isinstance(value, _Object):
        return {name: _as_json(member) for name, member in value.members.items()}
    return list(map(_as_json, value)) if isinstance(value, list) else exact(value)


def reader_for(signature: Mapping[str, Any], notes: list[str]) -> Reader:
    """`signature` is a column's typeSignature. Caveats are added to `notes` as values are read."""
    read = _reader_of_values(signature, notes)
    return lambda value: None if value is None else read(value)


def _reader_of_values(signature: Mapping[str, Any], notes: list[str]) -> Reader:
    arguments = [argument["value"] for argument in signature["arguments"]]
    match signature["rawType"]:
        case "decimal":
            return Decimal
        case "varbinary":
            return b64decode
        case "timestamp" | "timestamp with time zone":
            return lambda text: _timestamp(text, notes)
        case "array":
            read_item = reader_for(arguments[0], notes)
            return lambda items: list(map(read_item, items))
        case "map":
            return _map_reader(arguments[0], arguments[1], notes)
        case "row":
            return _row_reader(arguments, notes)
    # NaN and the infinities already come as the strings that a reply wants.
    return lambda value: value


def _map_reader(key: Mapping[str, Any], item: Mapping[str, Any], notes: list[str]) -> Reader:
    # JSON's keys are text, so one that is itself a collection comes in the server's own spelling.
    read_key: Reader = str if key["rawType"] in {"array", "map", "row"} else reader_for(key, notes)
    read_item = reader_for(item, notes)
    return lambda entries: _Object({exact(read_key(name)): read_item(value) for name, value in entries.items()})


def _row_reader(fields: Sequence[Mapping[str, Any]], notes: list[str]) -> Reader:
    readers = [reader_for(field["typeSignature"], notes) for field in fields]
    names = [(field.get("fieldName") or {}).get("name") for field in fields]
    is_named = all(names) and len(set(names)) == len(names)

    def read(row: Sequence[object]) -> object:
        values = [read_field(value) for read_field, value in zip(readers, row, strict=True)]
        return _Object(dict(zip(names, values, strict=True))) if is_named else values

    return read


def _timestamp(text: str, notes: list[str]) -> str:
    """A named zone follows the offset in brackets, as in RFC 9557."""
    if not (parts := _TIMESTAMP.fullmatch(text)):
        return text
    local, zone = f"{parts['date']}T{parts['time']}", parts["zone"] or ""
    if zone == "UTC":
        return f"{local}+00:00"
    if not zone[:1].isalpha():
        return local + zone
    offset = _only_offset(local, zone)
    if not offset and _NO_OFFSET not in notes:
        notes.append(_NO_OFFSET)
    return f"{local}{offset}[{zone}]"


def _only_offset(local: str, zone: str) -> str:
    """Empty unless it is certain: Trino sends only the clock's time and the zone's name."""
    seconds = local.partition(".")[0]
    try:
        moment = datetime.fromisoformat(seconds).replace(tzinfo=ZoneInfo(zone))
    except (ValueError, ZoneInfoNotFoundError):
        return ""
    return moment.isoformat().removeprefix(seconds) if moment.utcoffset() == moment.replace(fold=1).utcoffset() else ""
