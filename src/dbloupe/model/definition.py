"""A table that is to be made, as the caller describes it."""

from msgspec import Struct


class NewColumn(Struct, frozen=True):
    name: str
    type: str
    primary_key: bool = False
    not_null: bool = False
    unique: bool = False
    indexed: bool = False
    default: str | None = None
    # Whether `default` is written as in SQL, with a text's quotes around it.
    default_is_sql: bool = False
