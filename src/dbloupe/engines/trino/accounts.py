"""Trino's rights are set in the server's access control, and few connectors take GRANT."""

from dbloupe.engines.accounts import warnings_of
from dbloupe.engines.contract import Accounts, Session
from dbloupe.model.diagnosis import Diagnosis


def _review(session: Session) -> Diagnosis:
    findings = warnings_of(session, "Check the URL's catalog and schema, and that the user may see them.")
    return Diagnosis(findings, ["Whether the user may write: Trino does not show its access control."])


ACCOUNTS = Accounts(
    "Trino's rights are set in its access control, and few connectors take GRANT. With file-based rules, give the user "
    '"allow": "read-only" on each catalog, and withhold tables and columns under "tables".',
    _review,
)
