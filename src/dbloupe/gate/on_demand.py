"""Connections that calls name as they go: by a file's path, or by an entry in another program's store."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from dbloupe.config.settings import ConnectionSettings
from dbloupe.gate.connection import Connection
from dbloupe.model.errors import ErrorKind, LoupeError, SettingsError

_MOST_KEPT = 8


@dataclass(eq=False)
class _Entry:
    settings: ConnectionSettings
    connection: Connection
    users: int = 0


class OnDemand:
    def __init__(self) -> None:
        # The one that was used last stands last.
        self._entries: list[_Entry] = []

    @asynccontextmanager
    async def using(self, settings: ConnectionSettings) -> AsyncIterator[Connection]:
        entry = next((each for each in self._entries if each.settings == settings), None) or _open(settings)
        entry.users += 1
        others = [each for each in self._entries if each is not entry]
        unwanted = [each for each in others[: 1 - _MOST_KEPT] if not each.users]
        self._entries = [*(each for each in others if each not in unwanted), entry]
        try:
            await _close(unwanted)
            yield entry.connection
        finally:
            entry.users -= 1

    async def close(self) -> None:
        await _close(self._entries)


def _open(settings: ConnectionSettings) -> _Entry:
    try:
        return _Entry(settings, Connection(settings))
    except SettingsError as error:
        raise LoupeError(ErrorKind.CONNECTION, str(error)) from None


async def _close(entries: list[_Entry]) -> None:
    if entries:
        await asyncio.shield(asyncio.gather(*(each.connection.close() for each in entries)))
