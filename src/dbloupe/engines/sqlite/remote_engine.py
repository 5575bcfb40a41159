"""What the services that run SQLite behind HTTP have in common before any connection."""

from importlib.resources import files

from dbloupe.config.url import Url
from dbloupe.engines.contract import Engine, Login
from dbloupe.engines.sqlite.dialect import DIALECT
from dbloupe.engines.writer import Writer
from dbloupe.model.errors import SettingsError


class RemoteSQLite(Engine):
    dialect = DIALECT

    def __init__(self, url: Url) -> None:
        super().__init__(url)
        # These services have no users, and a token in the user's place would not be kept secret.
        if (url.user and not url.password) or any("token" in option.lower() for option in url.options):
            raise SettingsError("give the token as a password: by password_env, or as :TOKEN@ before the URL's host")

    def connect_writer(self, login: Login) -> Writer:
        from dbloupe.engines.sqlite.remote_session import RemoteSession
        from dbloupe.engines.sqlite.remote_writer import RemoteWriter

        session = self.connect(login)
        assert isinstance(session, RemoteSession)
        return RemoteWriter(session)

    def guide(self) -> str:
        """The service's own page, and then SQLite's."""
        return f"{super().guide()}\n{files(__package__).joinpath('guide.md').read_text(encoding='utf-8')}"
