"""Opening a session to a configured database: its tunnel, its password, then its engine."""

from collections.abc import Callable, Collection

from dbloupe.config.settings import ConnectionSettings
from dbloupe.engines import Engine, Host, Login, Session, Transport, Writer
from dbloupe.gate.passwords import Passwords, T
from dbloupe.gate.tunnel import Tunnel
from dbloupe.model.deadline import Deadline
from dbloupe.model.errors import ErrorKind, LoginRefusedError, LoupeError, install_advice


class MissingDriverError(LoupeError):
    """The engine's extra is not installed."""


class Connector:
    """Called on worker threads, perhaps several at once."""

    def __init__(self, settings: ConnectionSettings, engine: Engine, secret_variables: Collection[str] = ()) -> None:
        self._engine = engine
        self._passwords = Passwords(settings)
        self._uses_own_password_only = settings.own_password_only
        via = settings.options.ssh
        self._tunnel = Tunnel(via, settings.url, engine.default_port, secret_variables) if via else None

    def connect(self, deadline: Deadline) -> Session:
        return self._open(self._engine.connect, deadline)

    def connect_writer(self, deadline: Deadline) -> Writer:
        return self._open(self._engine.connect_writer, deadline)

    def transport(self, deadline: Deadline) -> Transport | None:
        return self._open(self._engine.transport, deadline)

    def close(self) -> None:
        if self._tunnel:
            self._tunnel.close()

    def _open(self, connect: Callable[[Login], T], deadline: Deadline) -> T:
        if self._tunnel is None:
            return self._log_in(connect, None, deadline)
        try:
            return self._through(connect, self._tunnel, deadline)
        except LoupeError:
            # A session notices that ssh has ended a moment before the tunnel does.
            if not self._tunnel.broken:
                raise
        return self._through(connect, self._tunnel, deadline)

    def _through(self, connect: Callable[[Login], T], tunnel: Tunnel, deadline: Deadline) -> T:
        entrance = tunnel.entrance(deadline)
        try:
            return self._log_in(connect, entrance, deadline)
        except LoginRefusedError:
            raise
        except LoupeError as error:
            raise tunnel.explain(error) from None

    def _log_in(self, connect: Callable[[Login], T], entrance: Host | None, deadline: Deadline) -> T:
        def attempt(password: str | None) -> T:
            return connect(Login(deadline, password, entrance, self._uses_own_password_only))

        try:
            return self._passwords.log_in(attempt, deadline)
        except ModuleNotFoundError as error:
            if self._engine.extra is None:
                raise
            raise MissingDriverError(
                ErrorKind.CONNECTION,
                f"the driver for {self._engine.name} is not installed (no module {error.name})",
                install_advice(self._engine.extra),
            ) from None
