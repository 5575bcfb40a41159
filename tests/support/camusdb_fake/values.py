"""The protocol's typed parameters and result cells."""

import base64
import datetime
import math
from decimal import Decimal
from uuid import UUID

from tests.support.camusdb_fake.sql import CamusError

_NUMBERS = {"VARCHAR": 3, "BOOLEAN": 4, "DOUBLE": 5, "FLOAT": 6, "BLOB": 7, "DATE": 8, "TIMESTAMP": 9, "UUID": 11}
_NUMBERS |= {"DECIMAL": 12, "JSON": 13, '"NULL"': 0}


def column(name, duckdb_type):
    kind = str(duckdb_type)
    if kind.endswith("[]"):
        return {"name": name, "type": 10, "elementType": column(name, kind[:-2])["type"]}
    number = 2 if "INT" in kind else _NUMBERS[kind.partition("(")[0]]
    return {"name": name, "type": number} | ({"jsonbAsText": True} if number == 13 else {})


def cell(value):
    match value:
        case float() if not math.isfinite(value):
            return str(Decimal(value))
        case Decimal():
            return format(value.normalize(), "f") if abs(value) < 10**18 else format(value, "f")
        case bytes():
            return base64.b64encode(value).decode()
        case datetime.datetime():
            return (value - datetime.datetime.min) // datetime.timedelta(microseconds=1) * 10
        case datetime.date():
            return cell(datetime.datetime.combine(value, datetime.time()))
        case UUID():
            return [int.from_bytes(half, signed=True) for half in (value.bytes[:8], value.bytes[8:])]
        case list():
            return [cell(item) for item in value]
    return value


def parameter(typed):
    """Each type has one field that may carry its value."""
    match typed:
        case {"type": 0, **rest} if not rest:
            return None
        case {"type": 2, "longValue": int(number)} if -(2**63) <= number < 2**63:
            return number
        case {"type": 3 | 13, "strValue": str(text)}:
            return text
        case {"type": 4, "boolValue": bool(truth)}:
            return truth
        case {"type": 5, "floatValue": float() | "NaN" | "Infinity" | "-Infinity" as number}:
            return float(number)
        case {"type": 7, "bytesValue": str(encoded)}:
            return base64.b64decode(encoded)
        case {"type": 12, "strValue": str(digits)}:
            return Decimal(digits)
        case {"type": 10, "arrayElementType": int(element), "arrayValues": list(elements)}:
            if all(each["type"] in {0, element} for each in elements):
                return [parameter(each) for each in elements]
    raise CamusError(400, f"invalid parameter {typed}", 400)
