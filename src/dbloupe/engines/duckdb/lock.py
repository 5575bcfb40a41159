"""DuckDB's own lock. A read-only open alone still reads any file, and writes one by COPY."""

import duckdb

from dbloupe.engines.duckdb.options import Options
from dbloupe.engines.files import has_duckdb_header
from dbloupe.model.errors import ErrorKind, LoupeError

_SETTINGS: dict[str, str | bool] = {
    # With no folder to spill into, a query that passes the memory limit fails instead of writing files.
    "temp_directory": "",
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "allow_community_extensions": False,
    "allow_persistent_secrets": False,
    "python_enable_replacements": False,
    # It is taken from the environment, password included, and any query could read it.
    "http_proxy": "",
}
# In this order, which `connect` would not keep: without external access, temp_directory can no longer be set.
# That switch spares the database's own file, whose raw bytes include deleted rows. The file system's does not.
_ONCE_OPEN = """
    SET enable_external_access = false;
    SET disabled_filesystems = '{file_system}';
    SET allowed_configs = ['max_execution_time', 'streaming_buffer_size'];
    SET lock_configuration = true
"""


def open_locked(options: Options, *, writable: bool) -> duckdb.DuckDBPyConnection:
    # Given another kind of file, DuckDB would look for an extension that reads it.
    if not has_duckdb_header(options.file):
        raise LoupeError(ErrorKind.CONNECTION, f"{options.file} is not a DuckDB database")
    database = duckdb.connect(
        options.file.absolute(),
        read_only=not writable,
        config={**_SETTINGS, "memory_limit": options.memory_limit, "threads": options.threads},
    )
    try:
        # A writer needs the file system for its log.
        database.execute(_ONCE_OPEN.format(file_system="" if writable else "LocalFileSystem"))
    except duckdb.Error:
        database.close()
        raise
    return database
