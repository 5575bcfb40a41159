"""The settings that each transaction needs."""

from collections.abc import Mapping

from dbloupe.engines.postgresql.dialect import DIALECT
from dbloupe.model.caller import Tenant
from dbloupe.model.deadline import Deadline
from dbloupe.model.statement import Statement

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


def for_transaction(settings: str, deadline: Deadline, tenant: Tenant | None) -> Statement:
    """All are local to the transaction, so nothing of one caller's is left for the next."""
    sql = f"SELECT {set_locally({'statement_timeout': str(deadline.milliseconds_left)})}, {settings}"
    own = {"search_path": DIALECT.quote(tenant.schema), "role": tenant.role} if tenant else {}
    given = {name: value for name, value in own.items() if value}
    return Statement.of(sql + "".join(f", pg_catalog.set_config('{name}', ?, true)" for name in given), *given.values())
