"""The engine contract. An engine from outside dbloupe imports from here alone."""

from dbloupe.config.url import Host, Url
from dbloupe.engines.contract import Capabilities, Catalog, Engine, Listing, Login, Session
from dbloupe.engines.demo import demo_database
from dbloupe.engines.dialect import BACKTICKED, DOUBLE_QUOTED, SINGLE_QUOTED, Dialect, Form, Lexicon, strip_quotes
from dbloupe.engines.phrasebook import Habit, Phrasebook
from dbloupe.engines.registry import engine_for
from dbloupe.model.catalog import Column, ForeignKey, Index, IndexKey, ServerInfo, Table, TableDetail, TableName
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
    "Capabilities",
    "Catalog",
    "Column",
    "Cursor",
    "Deadline",
    "Diagnosis",
    "Dialect",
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
    "ServerInfo",
    "Session",
    "SettingsError",
    "Severity",
    "StaleConnectionError",
    "Statement",
    "Step",
    "StoredCode",
    "Table",
    "TableDetail",
    "TableName",
    "Url",
    "Work",
    "demo_database",
    "engine_for",
    "strip_quotes",
]
