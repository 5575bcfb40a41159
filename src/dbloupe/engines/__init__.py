"""The engine contract. An engine from outside dbloupe imports from here alone."""

from dbloupe.config.url import Host, Url
from dbloupe.engines.contract import Accounts, Capabilities, Catalog, Engine, Listing, Login, Session
from dbloupe.engines.demo import demo_database
from dbloupe.engines.dialect import (
    BACKTICKED,
    DOUBLE_QUOTED,
    SINGLE_QUOTED,
    Dialect,
    Form,
    Lexicon,
    Protection,
    Writing,
    strip_quotes,
    words,
)
from dbloupe.engines.phrasebook import Habit, Phrasebook
from dbloupe.engines.registry import engine_class, engine_for
from dbloupe.engines.writer import TransactionWriter, Writer
from dbloupe.model.account import Encryption, Readable, Reader, Remark, Transport, Withheld
from dbloupe.model.caller import Tenant
from dbloupe.model.catalog import (
    Column,
    ForeignKey,
    Index,
    IndexKey,
    Relation,
    ServerInfo,
    Table,
    TableDetail,
    TableName,
)
from dbloupe.model.change import Change, Stake
from dbloupe.model.deadline import Deadline
from dbloupe.model.diagnosis import Diagnosis, Finding, Severity
from dbloupe.model.errors import ErrorKind, LoginRefusedError, LoupeError, SettingsError, StaleConnectionError
from dbloupe.model.results import Cursor, Plan, Step, Work
from dbloupe.model.statement import Mention, Statement, StoredCode
from dbloupe.model.values import LargeValue

__all__ = [
    "BACKTICKED",
    "DOUBLE_QUOTED",
    "SINGLE_QUOTED",
    "Accounts",
    "Capabilities",
    "Catalog",
    "Change",
    "Column",
    "Cursor",
    "Deadline",
    "Diagnosis",
    "Dialect",
    "Encryption",
    "Engine",
    "ErrorKind",
    "Finding",
    "ForeignKey",
    "Form",
    "Habit",
    "Host",
    "Index",
    "IndexKey",
    "LargeValue",
    "Lexicon",
    "Listing",
    "Login",
    "LoginRefusedError",
    "LoupeError",
    "Mention",
    "Phrasebook",
    "Plan",
    "Protection",
    "Readable",
    "Reader",
    "Relation",
    "Remark",
    "ServerInfo",
    "Session",
    "SettingsError",
    "Severity",
    "Stake",
    "StaleConnectionError",
    "Statement",
    "Step",
    "StoredCode",
    "Table",
    "TableDetail",
    "TableName",
    "Tenant",
    "TransactionWriter",
    "Transport",
    "Url",
    "Withheld",
    "Work",
    "Writer",
    "Writing",
    "demo_database",
    "engine_class",
    "engine_for",
    "strip_quotes",
    "words",
]
