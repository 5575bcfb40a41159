"""The engine contract. An engine from outside dbloupe imports from here alone."""

from dbloupe.config.access import AccessRules
from dbloupe.config.redaction import keep_secret
from dbloupe.config.url import Host, Url
from dbloupe.engines.contract import Accounts, Capabilities, Catalog, Engine, Listing, Login, Session
from dbloupe.engines.demo import demo_database
from dbloupe.engines.dialect import (
    BACKTICKED,
    DOLLAR_QUOTED,
    DOLLAR_TAG,
    DOUBLE_QUOTED,
    NON_ASCII,
    SINGLE_QUOTED,
    Dialect,
    Form,
    Lexicon,
    Protection,
    Writing,
    ascii_lower,
    strip_quotes,
    words,
)
from dbloupe.engines.phrasebook import Habit, Phrasebook
from dbloupe.engines.registry import engine_class, engine_for
from dbloupe.engines.writer import TransactionWriter, Writer, not_a_write
from dbloupe.model.account import Encryption, Readable, Reader, Remark, Script, Transport, Withheld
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
from dbloupe.model.diagnosis import TOPICS, Diagnosis, Finding, Severity
from dbloupe.model.errors import ErrorKind, LoginRefusedError, LoupeError, SettingsError, StaleConnectionError
from dbloupe.model.results import Cursor, Plan, Step, Work
from dbloupe.model.statement import Mention, Statement, StoredCode
from dbloupe.model.values import LargeValue, PartialBytes

__all__ = [
    "BACKTICKED",
    "DOLLAR_QUOTED",
    "DOLLAR_TAG",
    "DOUBLE_QUOTED",
    "NON_ASCII",
    "SINGLE_QUOTED",
    "TOPICS",
    "AccessRules",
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
    "PartialBytes",
    "Phrasebook",
    "Plan",
    "Protection",
    "Readable",
    "Reader",
    "Relation",
    "Remark",
    "Script",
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
    "ascii_lower",
    "demo_database",
    "engine_class",
    "engine_for",
    "keep_secret",
    "not_a_write",
    "strip_quotes",
    "words",
]
