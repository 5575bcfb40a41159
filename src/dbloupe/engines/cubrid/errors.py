"""CUBRID's errors, as dbloupe's."""

import re
import ssl

import pycubrid

from dbloupe.model.errors import ErrorKind, LoginRefusedError, LoupeError

_BY_CODE = {
    -4: ErrorKind.TIMEOUT,
    -64: ErrorKind.UNKNOWN_TABLE,
    **dict.fromkeys((-72, -73, -74, -75, -76), ErrorKind.BUSY),
    **dict.fromkeys((-140, -156, -157, -158), ErrorKind.PERMISSION),
    # The server went away, or ended the transaction. The broker stays, and would repeat the error for ever.
    **dict.fromkeys((-111, -191, -199, -224, -677), ErrorKind.CONNECTION),
    -581: ErrorKind.REFUSED,
}
# Whatever fails to compile has one of two codes, so only the text tells the causes apart.
_PARSE_ERROR, _CHECK_ERROR = -493, -494
_BY_TEXT = {
    r"Unknown class \"|Class \S+ does not exist": ErrorKind.UNKNOWN_TABLE,
    r"\w+ is not authorized on ": ErrorKind.PERMISSION,
    r"Attribute \".*\" was not found|\S+ is not defined\.|Class \S+ does not have attribute": ErrorKind.UNKNOWN_COLUMN,
}
_WRONG_LOGIN = frozenset({-165, -171})
_TLS_MISMATCH = "status -1103"
_ADDITIONS = re.compile(r" \[Hint: .*|\[CAS INFO-.*", re.DOTALL)
_LEAD_IN = re.compile(r"(?:Syntax|Semantic): (?:before '.*?'\n)?", re.DOTALL)


def query_error(error: pycubrid.Error) -> LoupeError:
    message = _ADDITIONS.sub("", error.msg).strip()
    if not error.code and isinstance(error, pycubrid.DataError):
        return LoupeError(ErrorKind.QUERY_FAILED, message, "Check that the URL's charset is that of the stored text.")
    if not error.code and isinstance(error.__cause__, TimeoutError):
        return LoupeError(ErrorKind.TIMEOUT, "CUBRID did not answer in time")
    if not error.code or _BY_CODE.get(error.code) is ErrorKind.CONNECTION:
        return LoupeError(ErrorKind.CONNECTION, f"the connection to CUBRID was lost: {message}", "Try again.")
    if error.code not in {_PARSE_ERROR, _CHECK_ERROR}:
        return LoupeError(_BY_CODE.get(error.code, ErrorKind.QUERY_FAILED), message)
    cause = message[lead_in.end() :] if (lead_in := _LEAD_IN.match(message)) else message
    kind = next((kind for pattern, kind in _BY_TEXT.items() if re.match(pattern, cause)), None)
    if kind is ErrorKind.UNKNOWN_TABLE:
        return LoupeError(kind, cause, "Another user's table is written owner.table; list_objects shows the names.")
    if kind:
        return LoupeError(kind, cause)
    if error.code == _CHECK_ERROR:
        return LoupeError(ErrorKind.QUERY_FAILED, cause)
    # The server counts lines across statements, so its position misleads.
    message = re.sub(r"In line \d+, column \d+ ", "", message)
    return LoupeError(ErrorKind.SYNTAX, message, "A reserved word such as value, date or order needs [brackets].")


def connect_error(error: pycubrid.Error) -> LoupeError:
    cause = error.__cause__
    message = f"cannot connect to CUBRID: {cause or _ADDITIONS.sub('', error.msg).strip()}"
    if error.code in _WRONG_LOGIN:
        return LoginRefusedError(message)
    if isinstance(cause, TimeoutError):
        return LoupeError(ErrorKind.CONNECTION, "connecting timed out: CUBRID did not answer (connect_timeout)")
    if isinstance(cause, ssl.SSLCertVerificationError):
        return LoupeError(ErrorKind.CONNECTION, message, "Give the certificate's authority as ?tls_ca=FILE.")
    if _TLS_MISMATCH in message:
        return LoupeError(ErrorKind.CONNECTION, message, "The URL needs ?tls=true exactly if the broker has SSL=ON.")
    return LoupeError(ErrorKind.CONNECTION, message, "Check the broker's host and port, and the database's name.")
