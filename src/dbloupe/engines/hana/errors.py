"""HANA's errors, as dbloupe's. The driver raises its base class for most of them, so only the code tells."""

import re

from dbloupe.model.errors import ErrorKind, LoginRefusedError, LoupeError

_KINDS = {
    **dict.fromkeys((-10108, -10709, -10735, -10807, -10821), ErrorKind.CONNECTION),
    **dict.fromkeys((131, 133, 146, 616), ErrorKind.BUSY),
    **dict.fromkeys((139, 613), ErrorKind.TIMEOUT),
    **dict.fromkeys((259, 362), ErrorKind.UNKNOWN_TABLE),
    257: ErrorKind.SYNTAX,
    258: ErrorKind.PERMISSION,
    260: ErrorKind.UNKNOWN_COLUMN,
}
_CASE = 'A name without quotes means its upper-case spelling; any other needs "double quotes".'
_ADVICE = {
    4: "HANA ran out of memory. Filter earlier, or select fewer columns.",
    259: _CASE,
    260: _CASE,
    304: "Divide by NULLIF(x, 0).",
    616: "A workload class turned the statement away. Try again later.",
}
_LOGIN_ADVICE = {
    10: "Check the user name, the password and the tenant.",
    414: "The password must be changed first, in another client.",
    415: "The user is deactivated: ALTER USER name ACTIVATE USER NOW.",
    416: "The user is locked after failed logins: ALTER USER name RESET CONNECT ATTEMPTS.",
}
# "Feature not supported" and "transaction rolled back" have many causes, which only the text tells apart.
_GENERAL_CODES = {7, 129}
_KINDS_BY_TEXT = {
    r"read[- ]only|writable statement|DDL.*\bdisabled": ErrorKind.REFUSED,
    "max number of SqlExecutor threads": ErrorKind.BUSY,
}
_CONNECT_ADVICE = {
    362: "Check the URL's schema. A name without quotes means its upper-case spelling.",
    663: "The user may not connect from this client or address.",
    1888: "The instance is stopped or still starting.",
}
_CERTIFICATE = re.compile(r"certificate|host ?name", re.IGNORECASE)


def query_error(error: Exception, *, connected: bool) -> LoupeError:
    code, text = _code_and_text(error)
    kind = _KINDS.get(code, ErrorKind.QUERY_FAILED)
    if kind is ErrorKind.CONNECTION or (kind is ErrorKind.QUERY_FAILED and not connected):
        return LoupeError(ErrorKind.CONNECTION, f"the connection to HANA was lost: {text}", "Try again.")
    if code in _GENERAL_CODES:
        kind = next((meant for words, meant in _KINDS_BY_TEXT.items() if re.search(words, text, re.IGNORECASE)), kind)
    return LoupeError(kind, text, _ADVICE.get(code))


def connect_error(error: Exception) -> LoupeError:
    code, text = _code_and_text(error)
    message = f"cannot connect to HANA: {text}"
    if code in _LOGIN_ADVICE:
        return LoginRefusedError(message, _LOGIN_ADVICE[code])
    advice = "Check the host and the port: 443 for HANA Cloud, 3NN13 with a tenant's name, else 3NN15."
    if _CERTIFICATE.search(text):
        advice = "Name the authority with ?sslTrustStore=FILE, or the host with ?sslHostNameInCertificate=NAME."
    return LoupeError(ErrorKind.CONNECTION, message, _CONNECT_ADVICE.get(code, advice))


def _code_and_text(error: Exception) -> tuple[int, str]:
    return getattr(error, "errorcode", 0), " ".join(str(getattr(error, "errortext", None) or error).split())
