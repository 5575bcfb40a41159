"""The kind of each failure that Trino reports."""

import re

from trino.exceptions import TrinoQueryError

from dbloupe.model.errors import ErrorKind, LoupeError

_ONLY_READS = "This connection only reads."
_FULL_NAME = "Write catalog.schema.table. list_objects shows the catalogs and schemas."
_NARROW = "Filter earlier, or aggregate with approx_distinct and approx_percentile."
_LATER = "Try again in a moment."
_BY_NAME: dict[str, tuple[ErrorKind, str | None]] = {
    "SYNTAX_ERROR": (ErrorKind.SYNTAX, None),
    "TABLE_NOT_FOUND": (ErrorKind.UNKNOWN_TABLE, None),
    **dict.fromkeys(
        ("CATALOG_NOT_FOUND", "SCHEMA_NOT_FOUND", "MISSING_CATALOG_NAME", "MISSING_SCHEMA_NAME"),
        (ErrorKind.UNKNOWN_TABLE, _FULL_NAME),
    ),
    "COLUMN_NOT_FOUND": (ErrorKind.UNKNOWN_COLUMN, None),
    "TYPE_MISMATCH": (ErrorKind.QUERY_FAILED, "Trino never turns text into a date or a number by itself: use CAST."),
    "INVALID_PARAMETER_USAGE": (ErrorKind.INVALID_ARGUMENT, "Write each placeholder as :name, and give it in params."),
    "PERMISSION_DENIED": (ErrorKind.PERMISSION, None),
    "READ_ONLY_VIOLATION": (ErrorKind.REFUSED, _ONLY_READS),
    "EXCEEDED_TIME_LIMIT": (ErrorKind.TIMEOUT, _NARROW),
    "EXCEEDED_CPU_LIMIT": (ErrorKind.TIMEOUT, _NARROW),
    **dict.fromkeys(
        ("EXCEEDED_LOCAL_MEMORY_LIMIT", "EXCEEDED_GLOBAL_MEMORY_LIMIT", "EXCEEDED_SCAN_LIMIT"),
        (ErrorKind.QUERY_FAILED, _NARROW),
    ),
    **dict.fromkeys(("QUERY_QUEUE_FULL", "CLUSTER_OUT_OF_MEMORY", "NO_NODES_AVAILABLE"), (ErrorKind.BUSY, _LATER)),
    **dict.fromkeys(("SERVER_STARTING_UP", "SERVER_SHUTTING_DOWN"), (ErrorKind.CONNECTION, _LATER)),
}
# Writes that Trino turns down before it looks at the transaction's mode, and under a name that reads get too.
_STOPPED_WRITE = re.compile(r"Procedures cannot be called within a transaction|does not support modifying table rows")


def translate(error: TrinoQueryError) -> LoupeError:
    """Only the message is taken. The rest of a failure holds the server's stack trace."""
    if error.error_name == "NOT_SUPPORTED" and _STOPPED_WRITE.search(error.message):
        return LoupeError(ErrorKind.REFUSED, error.message, _ONLY_READS)
    if error.error_name in _BY_NAME:
        kind, suggestion = _BY_NAME[error.error_name]
        return LoupeError(kind, error.message, suggestion)
    advice = "The source behind this catalog failed. Others may still work." if error.error_type == "EXTERNAL" else None
    return LoupeError(ErrorKind.QUERY_FAILED, error.message, advice)
