"""How a session to PostgreSQL travels. libpq is asked, since behind a pooler the server knows only the last hop."""

from collections.abc import Mapping
from typing import Any

import psycopg

from dbloupe.engines.postgresql.errors import connect_error
from dbloupe.model.account import Encryption, Transport

_CHECKED = {b"verify-ca": Encryption.AUTHORITY_ONLY, b"verify-full": Encryption.VERIFIED}
_FIX = "Give the server a certificate, and put sslmode=verify-full in the URL. sslrootcert names its authority."


def transport_of(keywords: Mapping[str, Any], *, is_tunnelled: bool) -> Transport:
    try:
        connection = psycopg.connect(autocommit=True, **keywords)
    except psycopg.Error as error:
        raise connect_error(error) from None
    with connection:
        # The mode may also come from a variable or a service file.
        mode = next(option.val for option in connection.pgconn.info if option.keyword == b"sslmode")
        checked = _CHECKED.get(mode or b"", Encryption.UNVERIFIED)
        # A socket has no address.
        host = connection.info.host if is_tunnelled else connection.info.hostaddr or None
        return Transport(host, checked if connection.pgconn.ssl_in_use else Encryption.NONE, _FIX)
