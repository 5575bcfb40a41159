"""SAP HANA, through SAP's hdbcli."""

from dbloupe.config.url import Url
from dbloupe.engines.contract import Capabilities, Engine, Login, Session
from dbloupe.engines.hana.accounts import ACCOUNTS
from dbloupe.engines.hana.dialect import DIALECT
from dbloupe.engines.hana.options import Target
from dbloupe.engines.writer import Writer
from dbloupe.model.account import Encryption, Transport


class HANA(Engine):
    name = "hana"
    dialect = DIALECT
    accounts = ACCOUNTS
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

    def transport(self, login: Login) -> Transport:
        target = self._target
        checked = Encryption.VERIFIED if target.verified else Encryption.UNVERIFIED
        if target.verified and target.options.get("sslHostNameInCertificate") == "*":
            checked = Encryption.AUTHORITY_ONLY
        fix = "Use hana:// with no option that turns TLS or its checks off. sslTrustStore names a private authority."
        return Transport(target.host, checked if target.encrypted else Encryption.NONE, fix)
