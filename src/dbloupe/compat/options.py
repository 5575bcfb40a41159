"""Reading an original's flags and variables. Each error names the `source` to blame, and never repeats a value."""

import math

from dbloupe.model.errors import SettingsError

_TRUTH = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(("0", "false", "no", "off"), False)


def switch(given: object, source: str) -> bool:
    if (truth := _TRUTH.get(str(given).strip().lower())) is None:
        raise SettingsError(f"{source} must be one of: {', '.join(_TRUTH)}")
    return truth


def whole_number(given: object, source: str, least: int = 1, most: int = 10**12) -> int:
    text = str(given).strip()
    if not (text.isascii() and text.isdecimal() and len(text) < 20 and least <= int(text) <= most):
        raise SettingsError(f"{source} must be a whole number from {least} to {most}")
    return int(text)


def seconds(given: object, source: str) -> float:
    try:
        number = float(str(given))
    except ValueError:
        number = math.nan
    if not 0 < number <= 2_000_000:
        raise SettingsError(f"{source} must be a number of seconds, above 0 and at most 2000000")
    return number
