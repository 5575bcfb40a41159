"""Judging a message before it is parsed, since each value then takes a hundred times its bytes on the wire."""

MAX_VALUES = 200_000
TOO_MANY_VALUES = f"holds more than {MAX_VALUES} values, counted by its commas and opening brackets"


def values_in(json: bytes) -> int:
    """An upper bound. Those within strings count too, since an argument may be JSON in a string."""
    return sum(map(json.count, (b",", b"[", b"{")))
