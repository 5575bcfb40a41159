"""Finding the engine for a URL, through the `dbloupe.engines` entry points."""

from contextlib import suppress
from dataclasses import replace
from functools import cache
from importlib.metadata import EntryPoints, entry_points
from pathlib import Path

from dbloupe.config.url import Url
from dbloupe.engines.contract import Engine
from dbloupe.engines.files import has_duckdb_header
from dbloupe.model.errors import SettingsError, did_you_mean


def engine_for(url: Url) -> Engine:
    if not url.scheme:
        url = replace(url, scheme=_scheme_of_file(url.file))
    # SQLAlchemy's URLs add a driver after a plus sign. Which driver to use is the engine's own business.
    return engine_class(url.scheme.partition("+")[0])(url)


def engine_class(scheme: str) -> type[Engine]:
    installed = _installed()
    if scheme not in installed.names:
        advice = did_you_mean(scheme, installed.names) or f"Known engines: {', '.join(sorted(installed.names))}."
        raise SettingsError(f"no engine answers to {scheme}://. {advice}")
    engine: type[Engine] = installed[scheme].load()
    return engine


@cache
def _installed() -> EntryPoints:
    return entry_points(group="dbloupe.engines")


def _scheme_of_file(file: Path) -> str:
    """A file that cannot be read goes by its suffix, and its engine says what is wrong at the first call."""
    with suppress(OSError):
        if file.is_file():
            return "duckdb" if has_duckdb_header(file) else "sqlite"
    return "duckdb" if file.suffix.lower() in {".duckdb", ".ddb"} else "sqlite"
