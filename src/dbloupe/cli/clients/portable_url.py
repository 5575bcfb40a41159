"""A database's argument as it may stand in a client's file: without its password, and right from any folder."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, unquote

from dbloupe.config.limits import Limits
from dbloupe.config.settings import connection_from_argument
from dbloupe.config.url import Url, parse_url
from dbloupe.engines import engine_for
from dbloupe.model.errors import SettingsError


@dataclass(frozen=True, slots=True)
class PortableUrl:
    name: str
    url: str
    # The URL, after NAME= if one was typed.
    argument: str
    password: str | None = field(repr=False)


def portable_url(argument: str) -> PortableUrl:
    settings = connection_from_argument(argument, Limits())
    typed, url = argument.removeprefix(f"{settings.name}="), settings.url
    text = _rewritten(typed.strip(), url) if url.scheme else str(_existing_file(url))
    rewritten = parse_url(text)
    # Where a whole login was escaped, colon and all, the password is in the user's name.
    if rewritten.holds_secret or ":" in (rewritten.user or ""):
        raise SettingsError(
            f"the URL of {settings.name} holds a secret that cannot be moved out of it. "
            "Give a token as the password, as in engine://user:TOKEN@host, or use a settings file with --config"
        )
    return PortableUrl(settings.name, text, argument.removesuffix(typed) + text, url.password)


def whole_path(file: Path) -> Path:
    """The file itself may be a link that its owner points elsewhere later."""
    return file.parent.resolve() / file.name


def _rewritten(typed: str, url: Url) -> str:
    address, _, query = typed.partition("?")
    scheme, _, rest = address.partition("://")
    if not url.hosts and engine_for(url).default_port is None:
        rest = f"/{_existing_file(url)}"
        if "?" in rest:
            raise SettingsError("a URL cannot lead through a folder with ? in its name. Give the file's path alone")
    elif "@" in rest:
        login, _, place = rest.partition("@")
        rest = f"{login.partition(':')[0]}@{place}".removeprefix("@")
    options = [_portable_option(pair) for pair in query.split("&") if unquote(pair.partition("=")[0]) != "password"]
    return f"{scheme}://{rest}?{'&'.join(options)}".removesuffix("?")


def _portable_option(pair: str) -> str:
    """Only an engine knows which of its options are paths, so one counts that looks like a path and is there."""
    name, _, value = map(unquote, pair.partition("="))
    looks_like_path = value and (Path(value).suffix or Path(value).name != value or name.endswith(("_dir", "_file")))
    if looks_like_path and not Path(value).is_absolute() and os.path.lexists(value):
        return f"{name}={quote(os.fsencode(whole_path(Path(value))))}"
    return pair


def _existing_file(url: Url) -> Path:
    if not os.path.isfile(url.file):
        raise SettingsError(f"there is no database file {url.file}")
    return whole_path(url.file)
