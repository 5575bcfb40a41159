"""SAP HANA, through SAP's hdbcli."""

from dbloupe.config.url import Url
from dbloupe.engines.contract import Capabilities, Engine, Login, Session
from dbloupe.engines.hana.dialect import DIALECT
from dbloupe.engines.hana.options import Target
from dbloupe.engines.writer import Writer


class HANA(Engine):
    name = "hana"
    dialect = DIALECT
    hint = (
        'Names fold to upper case; others need "double quotes". Every SELECT needs a FROM: SELECT 1 FROM DUMMY.\n'
        "Use ADD_DAYS, DAYS_BETWEEN and TO_VARCHAR(d, 'YYYY-MM'). CALL runs only read-only procedures."
    )
    capabilities = Capabilities(
        own_lock="a read-only session, one statement to a message",
        object_kinds=("schemas", "indexes", "sequences", "routines", "triggers", "synonyms"),
        implicit_schemas=("SYS",),
        takes_tenants=True,
    )
    extra = "hana"

    def __init__(self, url: Url) -> None:
        super().__init__(url)
        self._target = Target.of(url)
        self.default_port = self._target.port

    def connect(self, login: Login) -> Session:
        # Importing the driver makes a folder in the user's home, so it waits until it is needed.
        from hdbcli import dbapi

        from dbloupe.engines.hana.session import HANASession

        return HANASession(dbapi, self._target, login)

    def connect_writer(self, login: Login) -> Writer:
        from hdbcli import dbapi

        from dbloupe.engines.hana.link import Link
        from dbloupe.engines.hana.writer import HANAWriter

        return HANAWriter(Link(dbapi, self._target.keywords(login)))
