"""Opening a session to a configured database."""

from dbloupe.config.settings import ConnectionSettings
from dbloupe.engines import Engine, Login, Session
from dbloupe.model.deadline import Deadline
from dbloupe.model.errors import ErrorKind, LoupeError


class Connector:
    """Called on worker threads, perhaps several at once."""

    def __init__(self, settings: ConnectionSettings, engine: Engine) -> None:
        self._settings = settings
        self._engine = engine

    def connect(self, deadline: Deadline) -> Session:
        try:
            return self._engine.connect(Login(deadline, self._settings.url.password))
        except ModuleNotFoundError as error:
            if self._engine.extra is None:
                raise
            raise LoupeError(
                ErrorKind.CONNECTION,
                f"the driver for {self._engine.name} is not installed (no module {error.name})",
                f'In a clone of dbloupe, run: pip install ".[{self._engine.extra}]"',
            ) from None
