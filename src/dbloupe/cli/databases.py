"""The flags that say which databases a command works on, and within which limits."""

import argparse
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from dbloupe.config.limits import LIMIT_FIELDS, flag_for, limits_from_environment, parse_limit, variable_for
from dbloupe.config.settings import Settings, settings_from_urls
from dbloupe.engines import demo_database
from dbloupe.model.errors import SettingsError


def add_database_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--demo", action="store_true", help="use a built-in sample shop")
    limits = parser.add_argument_group("limits")
    for name, limit in LIMIT_FIELDS.items():
        meaning = f"{limit.metadata['meaning']} (default {limit.default}; {variable_for(name)})"
        limits.add_argument(flag_for(name), metavar="N", help=meaning)


@contextmanager
def chosen_settings(options: argparse.Namespace, sources: Sequence[str]) -> Iterator[Settings]:
    """The demo's file, if there is one, lasts as long as the context."""
    limits = limits_from_environment(os.environ) | {
        name: parse_limit(name, given, flag_for(name))
        for name in LIMIT_FIELDS
        if (given := getattr(options, name)) is not None
    }
    if not sources and not options.demo:
        if not (url := os.environ.get("DBLOUPE_URL")):
            raise SettingsError("no database was given. Name a file or URL, set DBLOUPE_URL, or try --demo")
        sources = [url]
    with ExitStack() as cleanup:
        if not options.demo:
            yield settings_from_urls(sources, limits)
            return
        file = cleanup.enter_context(demo_database())
        *others, demo = settings_from_urls([*sources, f"demo={file}"], limits).connections
        yield Settings((*others, replace(demo, description="A sample shop: customers, products and orders")))
