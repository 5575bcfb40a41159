"""What a Trino URL says."""

from dataclasses import dataclass
from urllib.parse import unquote

from dbloupe.config.url import Url
from dbloupe.engines.http.address import HTTP_OPTIONS, Address
from dbloupe.model.errors import SettingsError

DEFAULT_PORT = 8080


@dataclass(frozen=True, slots=True)
class Options:
    address: Address
    # With none, the password is a token, and names the user itself.
    user: str | None
    catalog: str | None
    schema: str | None


def read_options(url: Url) -> Options:
    url.check_options(HTTP_OPTIONS)
    # Trino keeps every name in lower case.
    names = [unquote(part).lower() for part in url.path.removesuffix("/").split("/")] if url.path else []
    if len(url.hosts) != 1 or len(names) > 2 or not all(names):
        raise SettingsError("a Trino URL reads trino://user@host:8080/catalog/schema; the last two may be left out")
    if not all(map(_fits_a_header, [*names, url.user or ""])):
        raise SettingsError("Trino takes the URL's user, catalog and schema in Latin-1 only, with no space at an end")
    catalog, schema, *_ = *names, None, None
    return Options(Address.of(url, url.hosts[0], DEFAULT_PORT), url.user, catalog, schema)


def _fits_a_header(text: str) -> bool:
    return text.isprintable() and text == text.strip() and max(text, default="") <= "\xff"
