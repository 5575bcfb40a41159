"""The settings that each transaction needs."""

from collections.abc import Mapping

from dbloupe.model.deadline import Deadline

# The first decides where a string ends, and so must agree with the guard. The others make values exact.
EXACT = {
    "standard_conforming_strings": "on",
    "DateStyle": "ISO",
    "extra_float_digits": "3",
    "bytea_output": "hex",
}
# Lets the server notice that dbloupe was killed. It needs PostgreSQL 14, and not on Windows.
WATCH_CLIENT = {"client_connection_check_interval": "1000"}


def set_locally(settings: Mapping[str, str]) -> str:
    return ", ".join(f"pg_catalog.set_config('{name}', '{value}', true)" for name, value in settings.items())


def time_limit(deadline: Deadline) -> str:
    return set_locally({"statement_timeout": str(deadline.milliseconds_left)})
