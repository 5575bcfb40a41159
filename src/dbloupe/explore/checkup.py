"""Checking one connection, from its driver to its rules, with the fix for each finding."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import Enum
from functools import partial
from itertools import islice

from dbloupe.config.url import is_loopback
from dbloupe.gate.connection import Connection
from dbloupe.gate.connector import MissingDriverError
from dbloupe.gate.inspection import Inspection
from dbloupe.model.account import Encryption
from dbloupe.model.diagnosis import Severity
from dbloupe.model.errors import ErrorKind, LoginRefusedError, LoupeError

_NAMES_SHOWN = 5
_USE_GRANTS = "Use the account that `dbloupe grants` prints."
_ENCRYPTION = {
    Encryption.NONE: "Not encrypted",
    Encryption.UNVERIFIED: "Encrypted, and the certificate is not verified",
    Encryption.AUTHORITY_ONLY: "Encrypted, and the certificate's authority is verified, though not its host name",
    Encryption.VERIFIED: "Encrypted, and the certificate is verified",
}


class Verdict(Enum):
    OK = "ok"
    NOTE = "note"
    UNCHECKED = "unchecked"
    WARNING = "warning"
    ERROR = "error"


@dataclass(frozen=True, slots=True)
class Check:
    verdict: Verdict
    topic: str
    text: str
    fix: str | None = None


_Look = Callable[[Connection, Inspection], Iterator[Check]]


async def check_connection(connection: Connection) -> list[Check]:
    try:
        version = await connection.inspect(Inspection.version)
    # A driver that is installed but damaged fails in its own way, and must not hide the other connections.
    except Exception as error:
        return [_why_not_connected(error), Check(Verdict.UNCHECKED, "the rest", "It needs a working connection.")]
    checks = [Check(Verdict.OK, "connect", f"The driver loads, and {version} answers.")]
    for topic, look in ("tls", _tls), ("account", _account), ("rules", _rules):
        try:
            checks += await connection.inspect(partial(_gathered, look, connection))
        except LoupeError as error:
            checks.append(Check(Verdict.WARNING, topic, f"The check failed: {error.message}", _fix_of(error)))
    return checks


def _gathered(look: _Look, connection: Connection, inspection: Inspection) -> list[Check]:
    return list(look(connection, inspection))


def _why_not_connected(error: Exception) -> Check:
    if not isinstance(error, LoupeError):
        return Check(
            Verdict.ERROR, "driver", f"{type(error).__name__}: {error}", "Install dbloupe and its extras anew."
        )
    topic = {MissingDriverError: "driver", LoginRefusedError: "login"}.get(type(error), "connect")
    return Check(Verdict.ERROR, topic, error.message, _fix_of(error))


def _fix_of(error: LoupeError) -> str:
    if error.kind is ErrorKind.TIMEOUT:
        return "Give it longer with --timeout."
    return error.suggestion or "Check that the database is there, and each part of the URL, TLS options included."


def _tls(connection: Connection, inspection: Inspection) -> Iterator[Check]:
    if not (transport := inspection.transport()):
        yield Check(Verdict.UNCHECKED, "tls", "This engine does not tell whether a session is encrypted.")
        return
    text = _ENCRYPTION[transport.encryption]
    if transport.host is None:
        yield Check(Verdict.OK, "tls", "Not needed: no network lies between.")
    elif transport.encryption is Encryption.VERIFIED:
        yield Check(Verdict.OK, "tls", f"{text}.")
    elif is_loopback(transport.host):
        yield Check(Verdict.NOTE, "tls", f"{text}. On a loopback address that does no harm.", transport.fix)
    else:
        yield Check(Verdict.WARNING, "tls", f"{text}.", transport.fix)


def _account(connection: Connection, inspection: Inspection) -> Iterator[Check]:
    review, accounts = inspection.review_account(), connection.accounts
    fix = _USE_GRANTS if accounts.script else accounts.advice
    if connection.may_write or connection.may_create:
        fix = "This connection may write. Grant its account those writes alone, and read through another."
    for finding in review.findings:
        if finding.severity is Severity.INFO:
            yield Check(Verdict.NOTE, "account", finding.text, finding.fix)
        else:
            yield Check(Verdict.WARNING, "account", finding.text, finding.fix or fix)
    for text in review.not_checked:
        yield Check(Verdict.UNCHECKED, "account", text, fix)
    if not review.findings and not review.not_checked:
        yield Check(Verdict.OK, "account", "No right beyond reading was found.")


def _rules(connection: Connection, inspection: Inspection) -> Iterator[Check]:
    if not (rules := connection.rules_to_match):
        return
    unmatched, has_grants = inspection.unmatched_rules(rules), bool(connection.accounts.script)
    may_miss_tables = bool(unmatched) and has_grants and inspection.may_miss_tables()
    for rule in unmatched:
        text = f"{rule.text!r} in {rule.setting} matches nothing"
        if may_miss_tables:
            fix = "To tell a typo from a table that is denied to it, run doctor with an account that sees every table."
            yield Check(Verdict.UNCHECKED, "rules", f"{text} that this account can see.", fix)
        else:
            fix = "Mend its spelling or remove it, unless it names a table that this account may not read."
            yield Check(Verdict.WARNING, "rules", f"{text}.", fix)
    if not unmatched:
        yield Check(Verdict.OK, "rules", "Each hide and mask rule matches something.")
    if (
        has_grants
        and connection.rules
        and (names := list(islice(inspection.readable_despite_rules(), _NAMES_SHOWN + 1)))
    ):
        some = ", ".join(names[:_NAMES_SHOWN]) + " and more" * (len(names) > _NAMES_SHOWN)
        yield Check(Verdict.WARNING, "rules", f"Only dbloupe withholds {some}: the account can read it.", _USE_GRANTS)
