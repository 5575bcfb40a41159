"""CUBRID, through pycubrid."""

from dbloupe.config.url import Url
from dbloupe.engines.contract import Capabilities, Engine, Login, Session
from dbloupe.engines.cubrid.accounts import ACCOUNTS
from dbloupe.engines.cubrid.dialect import DIALECT, SYSTEM_SCHEMA
from dbloupe.engines.cubrid.options import DEFAULT_PORT, read_options
from dbloupe.engines.writer import Writer
from dbloupe.model.account import Encryption, Transport


class CUBRID(Engine):
    name = "cubrid"
    dialect = DIALECT
    accounts = ACCOUNTS
    hint = (
        "Write another user's table as owner.table, and reserved words in brackets: [value], [date], [order].\n"
        "Page with LIMIT. 7/2 is 3; cast first. No booleans, no FULL JOIN. For a list parameter write IN :ids."
    )
    # A session runs only what the server takes for a SELECT, and rolls it back. That is no lock: a SELECT can write.
    capabilities = Capabilities(
        own_lock=None,
        rejects_second_statement=False,
        object_kinds=("schemas", "indexes", "sequences", "routines", "triggers", "inheritance"),
        implicit_schemas=(SYSTEM_SCHEMA,),
    )
    extra = "cubrid"
    default_port = DEFAULT_PORT

    def __init__(self, url: Url) -> None:
        super().__init__(url)
        self._options = read_options(url)

    def connect(self, login: Login) -> Session:
        from dbloupe.engines.cubrid.session import CUBRIDSession

        return CUBRIDSession(self._options, login)

    def connect_writer(self, login: Login) -> Writer:
        from dbloupe.engines.cubrid.session import CUBRIDSession
        from dbloupe.engines.cubrid.writer import CUBRIDWriter

        return CUBRIDWriter(CUBRIDSession(self._options, login))

    def transport(self, login: Login) -> Transport:
        tls = self._options.tls
        encryption = (
            Encryption.NONE if not tls else Encryption.VERIFIED if tls.check_hostname else Encryption.UNVERIFIED
        )
        fix = "Set SSL=ON for the broker, and put tls=true in the URL. tls_ca names a private authority."
        return Transport(self._options.host, encryption, fix)
