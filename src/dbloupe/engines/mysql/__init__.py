"""MySQL and MariaDB, through PyMySQL."""

from dbloupe.config.url import Url
from dbloupe.engines.contract import Capabilities, Engine, Login, Session
from dbloupe.engines.mysql.accounts import ACCOUNTS
from dbloupe.engines.mysql.dialect import DIALECT
from dbloupe.engines.mysql.options import DEFAULT_PORT, check_options, target_of
from dbloupe.engines.writer import Writer
from dbloupe.model.account import Transport


class MySQL(Engine):
    name = "mysql"
    dialect = DIALECT
    accounts = ACCOUNTS
    hint = (
        'Quote names with `backticks`; "x" is a string. Join text with CONCAT(), not ||. There is no FULL JOIN.\n'
        "Group dates with DATE_FORMAT(d, '%Y-%m'). For a list parameter write IN (:ids)."
    )
    capabilities = Capabilities(
        own_lock="a read-only session, one statement to a message",
        object_kinds=("schemas", "databases", "indexes", "sequences", "routines", "triggers"),
        diagnoses=True,
        takes_tenants=True,
        takes_tenant_roles=True,
    )
    default_port = DEFAULT_PORT

    def __init__(self, url: Url) -> None:
        super().__init__(url)
        check_options(url)

    def connect(self, login: Login) -> Session:
        from dbloupe.engines.mysql.session import MySQLSession

        return MySQLSession(target_of(self.url, login), login.deadline)

    def connect_writer(self, login: Login) -> Writer:
        from dbloupe.engines.mysql.writer import MySQLWriter

        return MySQLWriter(target_of(self.url, login), login.deadline)

    def transport(self, login: Login) -> Transport:
        from dbloupe.engines.mysql.server import transport_to

        return transport_to(target_of(self.url, login), login.deadline)
