"""CUBRID's users."""

from dataclasses import replace

from dbloupe.engines.accounts import warnings_of
from dbloupe.engines.contract import Accounts, Session
from dbloupe.engines.cubrid.catalog import NO_READ_ONLY
from dbloupe.engines.cubrid.dialect import DIALECT
from dbloupe.model.account import Reader, Remark, Script
from dbloupe.model.diagnosis import Diagnosis, Severity


def _review(session: Session) -> Diagnosis:
    # No setting gives CUBRID a read-only transaction, so its lack is not counted against the account.
    found = [
        replace(each, severity=Severity.INFO) if each.text == NO_READ_ONLY else each for each in warnings_of(session)
    ]
    return Diagnosis(found, ["The user's rights on single tables. SHOW GRANTS lists them."])


def _script(session: Session, reader: Reader) -> Script:
    account = DIALECT.quote(reader.name)
    yield Remark("A user without a password is open to anyone, so first make it yourself:")
    yield Remark(f"CREATE USER {account} PASSWORD '...';")
    for table in (each.table for each in reader.readable):
        if table.kind != "synonym" and not table.part_of:
            yield f"GRANT SELECT ON {DIALECT.quote_table(table.name)} TO {account}"
    yield Remark("Any user may still make tables of its own, advance a serial or call INCR.")


ACCOUNTS = Accounts(review=_review, script=_script)
