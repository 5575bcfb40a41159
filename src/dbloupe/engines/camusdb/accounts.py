"""CamusDB's accounts."""

from dbloupe.engines.accounts import warnings_of
from dbloupe.engines.camusdb.dialect import DIALECT
from dbloupe.engines.contract import Accounts, Session
from dbloupe.model.account import Reader, Remark, Script
from dbloupe.model.diagnosis import Diagnosis

_FIX = "Start the server with CAMUSDB_AUTH_ENABLED=true, and use the account that `dbloupe grants` prints."


def _script(session: Session, reader: Reader) -> Script:
    account = DIALECT.spell(reader.name)
    yield f"CREATE USER {account}"
    for name in (each.table.name for each in reader.readable):
        yield f"GRANT SELECT ON {DIALECT.spell(name.schema or '')}.{DIALECT.spell(name.name)} TO {account}"
    yield Remark(f"It cannot log in until it has a password: ALTER USER {account} IDENTIFIED BY '...';")


ACCOUNTS = Accounts(review=lambda session: Diagnosis(warnings_of(session, _FIX)), script=_script)
