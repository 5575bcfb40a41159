"""The messages of the Hrana protocol, and its values."""

import base64
from collections.abc import Iterable, Iterator, Sequence

import msgspec
from msgspec import Struct

from dbloupe.engines.http.failures import malformed
from dbloupe.engines.sqlite.remote_session import Stored, as_stored
from dbloupe.model.results import Cursor
from dbloupe.model.statement import Statement

Request = dict[str, object]

CLOSE: Request = {"type": "close"}
# The place of the user's statement among the steps of `rolled_back`.
OWN_STEP = 1
_INFINITY = "±Infinity"
_INFINITY_NOTE = f"The server sent {_INFINITY} without its sign. CAST(x AS TEXT) shows it."


class Null(Struct, tag="null"):
    pass


class Integer(Struct, tag="integer"):
    value: str


class Float(Struct, tag="float"):
    # JSON has no infinity, so servers send null for it.
    value: float | None


class Text(Struct, tag="text"):
    value: str


class Blob(Struct, tag="blob"):
    base64: str


Value = Null | Integer | Float | Text | Blob


class Column(Struct):
    name: str | None = None


class Failure(Struct):
    message: str
    code: str | None = None


class Result(Struct):
    cols: list[Column]
    rows: list[list[Value]]


class Outcome(Struct):
    """Of a batch, or of describing a statement."""

    step_results: list[Result | None] = []
    step_errors: list[Failure | None] = []
    is_readonly: bool | None = None


class Response(Struct):
    result: Outcome | None = None


class Answer(Struct):
    response: Response | None = None
    error: Failure | None = None


class Pipeline(Struct):
    results: list[Answer]
    baton: str | None = None


class Entry(Struct):
    """A line of a cursor. The first has a baton and no type."""

    type: str | None = None
    baton: str | None = None
    step: int | None = None
    cols: list[Column] | None = None
    row: list[Value] | None = None
    error: Failure | None = None


PIPELINE = msgspec.json.Decoder(Pipeline)
ENTRY = msgspec.json.Decoder(Entry)


def sql_of(statement: Statement) -> str:
    return statement.render(lambda slot: f"?{slot + 1}")


def rolled_back(statement: Statement) -> Request:
    """A batch that undoes what a virtual table may write from inside a read."""
    # Where callers share one connection, a BEGIN that failed means that the transaction is someone else's.
    begun = {"type": "ok", "step": 0}
    return {
        "steps": [
            {"stmt": {"sql": "BEGIN"}},
            {"stmt": _with_values(statement), "condition": begun},
            {"stmt": {"sql": "ROLLBACK"}, "condition": begun},
        ]
    }


def transaction(statements: Sequence[Statement], *, keep: bool) -> Request:
    """A batch goes on after a failure, so each step is made to depend on the one before."""
    chain = [Statement.of("BEGIN IMMEDIATE"), *statements, *[Statement.of("COMMIT")] * keep]
    steps: list[Request] = [{"stmt": _with_values(chain[0])}]
    steps += [
        {"stmt": _with_values(statement), "condition": {"type": "ok", "step": previous}}
        for previous, statement in enumerate(chain[1:])
    ]
    begun: Request = {"type": "ok", "step": 0}
    uncommitted = {"type": "not", "cond": {"type": "ok", "step": len(chain) - 1}}
    condition = {"type": "and", "conds": [begun, uncommitted]} if keep else begun
    return {"steps": [*steps, {"stmt": {"sql": "ROLLBACK"}, "condition": condition}]}


def _with_values(statement: Statement) -> Request:
    return {"sql": sql_of(statement), "args": [_encode(as_stored(value)) for value in statement.values]}


def cursor_of(columns: Sequence[Column], rows: Iterable[Sequence[Value]]) -> Cursor:
    notes: list[str] = []

    def decoded() -> Iterator[list[Stored]]:
        for row in rows:
            if len(row) != len(columns):
                raise malformed("a row does not match the columns")
            try:
                yield [_decode(value, notes) for value in row]
            except ValueError:
                raise malformed("an integer or a blob cannot be read") from None

    return Cursor([column.name or "" for column in columns], None, decoded(), notes)


def _encode(value: Stored) -> Value:
    match value:
        case int():
            return Integer(str(value))
        case float():
            return Float(value)
        case str():
            return Text(value)
        case bytes():
            return Blob(base64.b64encode(value).decode().rstrip("="))
    return Null()


def _decode(value: Value, notes: list[str]) -> Stored:
    match value:
        case Integer():
            return int(value.value)
        case Float(value=None):
            notes[:] = [_INFINITY_NOTE]
            return _INFINITY
        case Text() | Float():
            return value.value
        case Blob():
            # Servers leave the padding out.
            return base64.b64decode(value.base64 + "=" * (-len(value.base64) % 4), validate=True)
    return None
