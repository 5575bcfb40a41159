"""HANA's users."""

from dbloupe.engines.contract import Accounts, Session
from dbloupe.engines.hana.catalog_sql import POWERS
from dbloupe.engines.hana.dialect import DIALECT
from dbloupe.model.account import Reader, Remark, Script
from dbloupe.model.diagnosis import Diagnosis, Finding, Severity
from dbloupe.model.errors import ErrorKind, LoupeError


def _review(session: Session) -> Diagnosis:
    try:
        powers = ", ".join(power for (power,) in session.fetch(POWERS))
    except LoupeError as error:
        if error.kind is not ErrorKind.PERMISSION:
            raise
        return Diagnosis(not_checked=["What the user may do: it may not read SYS.EFFECTIVE_PRIVILEGES."])
    findings = [Finding(Severity.WARNING, f"The user holds {powers}.")] if powers else []
    return Diagnosis(findings, ["Rights in the user's own schema, and system privileges other than those of admins."])


def _script(session: Session, reader: Reader) -> Script:
    account = DIALECT.quote(reader.name.upper())
    yield Remark("A user needs a password from the start, so first make it yourself:")
    yield Remark(f'CREATE USER {account} PASSWORD "..." NO FORCE_FIRST_PASSWORD_CHANGE;')
    for each in reader.readable:
        yield f"GRANT SELECT ON {DIALECT.quote_table(each.table.name)} TO {account}"
    yield Remark("It may still make tables in its own schema.")


ACCOUNTS = Accounts(review=_review, script=_script)
