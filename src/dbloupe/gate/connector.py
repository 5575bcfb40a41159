"""Opening a session to a configured database: its tunnel, its password, then its engine."""

from collections.abc import Collection

from dbloupe.config.settings import ConnectionSettings
from dbloupe.engines import Engine, Host, Login, Session
from dbloupe.gate.passwords import Passwords
from dbloupe.gate.tunnel import Tunnel
from dbloupe.model.deadline import Deadline
from dbloupe.model.errors import ErrorKind, LoginRefusedError, LoupeError


class Connector:
    """Called on worker threads, perhaps several at once."""

    def __init__(self, settings: ConnectionSettings, engine: Engine, secret_variables: Collection[str] = ()) -> None:
        self._engine = engine
        self._passwords = Passwords(settings)
        via = settings.options.ssh
        self._tunnel = Tunnel(via, settings.url, engine.default_port, secret_variables) if via else None

    def connect(self, deadline: Deadline) -> Session:
        if self._tunnel is None:
            return self._log_in(None, deadline)
        try:
            return self._through(self._tunnel, deadline)
        except LoupeError:
            # A session notices that ssh has ended a moment before the tunnel does.
            if not self._tunnel.broken:
                raise
        return self._through(self._tunnel, deadline)

    def close(self) -> None:
        if self._tunnel:
            self._tunnel.close()

    def _through(self, tunnel: Tunnel, deadline: Deadline) -> Session:
        entrance = tunnel.entrance(deadline)
        try:
            return self._log_in(entrance, deadline)
        except LoginRefusedError:
            raise
        except LoupeError as error:
            raise tunnel.explain(error) from None

    def _log_in(self, entrance: Host | None, deadline: Deadline) -> Session:
        def attempt(password: str | None) -> Session:
            return self._engine.connect(Login(deadline, password, entrance))

        try:
            return self._passwords.log_in(attempt, deadline)
        except ModuleNotFoundError as error:
            if self._engine.extra is None:
                raise
            raise LoupeError(
                ErrorKind.CONNECTION,
                f"the driver for {self._engine.name} is not installed (no module {error.name})",
                f'In a clone of dbloupe, run: pip install ".[{self._engine.extra}]"',
            ) from None
