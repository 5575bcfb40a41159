"""The errors of MySQL and MariaDB, as dbloupe's."""

import ssl

import pymysql

from dbloupe.engines.mysql.options import Target
from dbloupe.model.errors import ErrorKind, LoginRefusedError, LoupeError

_NUMBERS = {
    ErrorKind.SYNTAX: (1064, 1149),
    ErrorKind.UNKNOWN_TABLE: (1046, 1049, 1051, 1109, 1146),
    ErrorKind.UNKNOWN_COLUMN: (1054,),
    ErrorKind.PERMISSION: (1044, 1045, 1142, 1143, 1227, 1345, 1370),
    # MariaDB's max_statement_time and MySQL's max_execution_time.
    ErrorKind.TIMEOUT: (1969, 3024),
    ErrorKind.BUSY: (1040, 1203, 1205, 1213, 1226),
    # A read-only transaction or server, and a file that the server asks the client for.
    ErrorKind.REFUSED: (1148, 1290, 1792, 1836, 3948, 4166),
    # A shutdown, a killed or idle connection, and the client's own numbers for a lost one.
    ErrorKind.CONNECTION: (0, 1053, 1152, 1153, 1927, 2006, 2013, 4031),
}
_KINDS = {number: kind for kind, numbers in _NUMBERS.items() for number in numbers}
_ADVICE = {
    1046: "The connection has no default database. Write database.table.",
    1055: "Add the column to GROUP BY, or wrap it in an aggregate such as MIN().",
}
_LOGIN_REFUSED = (1045, 1698)
_NO_TLS_OFFERED = 2026
# The server opens every syntax error with this.
_BOILERPLATE = " for the right syntax to use "


def query_error(error: pymysql.Error) -> LoupeError:
    number, message = _parts(error)
    kind = _KINDS.get(number, ErrorKind.QUERY_FAILED)
    if kind is ErrorKind.CONNECTION:
        return LoupeError(kind, f"the connection to the database was lost: {message or 'it was closed'}", "Try again.")
    if kind is ErrorKind.SYNTAX and _BOILERPLATE in message:
        message = "syntax error " + message.partition(_BOILERPLATE)[2]
    return LoupeError(kind, message, _ADVICE.get(number))


def connect_error(error: Exception, target: Target) -> LoupeError:
    number, message = _parts(error)
    cause, advice = getattr(error, "original_exception", error), None
    if isinstance(cause, ssl.SSLCertVerificationError):
        message = f"its TLS certificate failed the check: {cause.verify_message}"
        advice = "Name its authority with ssl-ca, and use the host name that the certificate was made for."
    elif isinstance(cause, OSError):
        message = cause.strerror or str(cause)
    elif number == _NO_TLS_OFFERED:
        message = f"it offers no TLS, which ssl-mode={target.tls_mode.name} needs"
    if message.endswith(("timed out", "timed out)")):
        return LoupeError(ErrorKind.CONNECTION, "connecting timed out: the database did not answer (connect_timeout)")
    message = f"cannot connect to the database at {target.address}: {message}"
    return LoginRefusedError(message) if number in _LOGIN_REFUSED else LoupeError(ErrorKind.CONNECTION, message, advice)


def _parts(error: Exception) -> tuple[int, str]:
    match error.args:
        case (int(number), str(message)):
            return number, message
    return 0, str(error)
