"""A fake Hrana 3 server over real SQLite, from the protocol's specification and the habits of libSQL's server."""

import base64
import json
import math
import re
import sqlite3
import uuid
from contextlib import closing

from tests.support.http_fake import HttpFake, Reply
from tests.support.sqlite_library import Connection, SQLiteError


def token_with(claims):
    return f"e30.{base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip('=')}.canary-signature"


TOKEN = token_with({})
READ_ONLY_TOKEN = token_with({"a": "ro"})
# The server goes by a statement's first words, and counts these pragmas as writes although they only read.
_NEEDS_WRITE_PERMISSION = re.compile(r"(?i)\s*(INSERT|UPDATE|DELETE|PRAGMA (foreign_key_list|page_count|user_version))")


class ForbiddenError(Exception):
    pass


class RequestError(Exception):
    def __init__(self, code, message):
        self.document = {"message": message, "code": code}


class HranaFake(HttpFake):
    def __init__(self, file, certificates=None):
        super().__init__(certificates)
        self.file = file
        self.tokens = {TOKEN, READ_ONLY_TOKEN}
        self.base_url = None
        # Each open stream's connection, by its baton.
        self.streams = {}
        self.running = []

    def url(self, token=TOKEN, options="", host="http://127.0.0.1"):
        scheme, name = host.split("://")
        return f"libsql://{f':{token}@' if token else ''}{name}:{self.port}?tls={scheme == 'https'}{options}"

    def run(self, *statements):
        """The rows of the last statement."""
        with closing(sqlite3.connect(self.file)) as database, database:
            return [database.execute(sql).fetchall() for sql in statements][-1]

    def answer(self, request):
        if request.token not in self.tokens:
            return Reply.of({"error": "Unauthorized: `The JWT is invalid`"}, 401)
        route = {"/v3/pipeline": self._pipeline, "/v3/cursor": self._cursor}.get(request.path)
        if not route:
            return Reply(status=404)
        baton = request.json["baton"]
        if baton is not None and baton not in self.streams:
            return Reply.of({"message": "The stream has expired due to inactivity", "code": "STREAM_EXPIRED"}, 400)
        try:
            return route(request, self.streams.pop(baton) if baton else Connection(self.file))
        except ForbiddenError:
            return Reply.of(
                {"error": "Authorization forbidden: Current session doesn't not have Write permission"}, 403
            )

    def _pipeline(self, request, stream):
        results, is_open = [], True
        for each in request.json["requests"]:
            assert is_open, "a request follows close"
            try:
                response = {"type": each["type"]}
                match each:
                    case {"type": "close"}:
                        is_open = False
                    case {"type": "describe", "sql": sql}:
                        response["result"] = _describe(stream, sql)
                    case {"type": "batch", "batch": batch}:
                        response["result"] = _gather(batch, self._entries(request, stream, batch))
                    case _:
                        raise AssertionError(f"the fake does not know {each}")
                results.append({"type": "ok", "response": response})
            except RequestError as error:
                results.append({"type": "error", "error": error.document})
        if not is_open:
            stream.close()
        return Reply.of({"baton": self._keep(stream) if is_open else None, "base_url": None, "results": results})

    def _cursor(self, request, stream):
        def documents():
            yield {"baton": self._keep(stream), "base_url": self.base_url}
            try:
                yield from self._entries(request, stream, request.json["batch"])
            except ForbiddenError:
                raise ConnectionError from None
            # Not in the specification, but libSQL's server ends every cursor with it.
            yield {"type": "replication_index", "replication_index": None}

        return Reply.lines(documents())

    def _keep(self, stream):
        self.streams[baton := uuid.uuid4().hex] = stream
        return baton

    def _entries(self, request, stream, batch):
        if request.token == READ_ONLY_TOKEN and any(
            _NEEDS_WRITE_PERMISSION.match(step["stmt"]["sql"]) for step in batch["steps"]
        ):
            raise ForbiddenError
        stream.interrupt_when(request.client_left)
        succeeded = set()
        for number, step in enumerate(batch["steps"]):
            if "condition" in step and not _holds(step["condition"], number, succeeded):
                continue
            self.running.append(sql := step["stmt"]["sql"])
            try:
                yield from _step(stream, number, sql, [_decode(value) for value in step["stmt"].get("args", [])])
                succeeded.add(number)
            except RequestError as error:
                yield {"type": "step_error", "step": number, "error": error.document}
            finally:
                self.running.remove(sql)


def _holds(condition, number, succeeded):
    match condition:
        case {"type": "ok", "step": step} if step < number:
            return step in succeeded
        case {"type": "not", "cond": inner}:
            return not _holds(inner, number, succeeded)
        case {"type": "and", "conds": inners}:
            return all(_holds(inner, number, succeeded) for inner in inners)
    raise AssertionError(f"the fake does not know {condition}")


def _step(stream, number, sql, values):
    try:
        with stream.prepared(sql) as statement:
            if statement.rest.strip("; \n"):
                raise RequestError("SQL_MANY_STATEMENTS", "SQL string contains more than one statement")
            if len(values) != len(statement.parameters):
                raise RequestError("ARGS_INVALID", "Arguments do not match SQL parameters")
            yield {"type": "step_begin", "step": number, "cols": _columns(statement)}
            for row in statement.rows(values):
                yield {"type": "row", "row": [_encode(value) for value in row]}
    except SQLiteError as error:
        raise RequestError("SQLITE_UNKNOWN", f"SQLite error: {error}") from None
    yield {"type": "step_end", "affected_row_count": 0, "last_insert_rowid": None}


def _gather(batch, entries):
    results, errors = [None] * len(batch["steps"]), [None] * len(batch["steps"])
    for entry in entries:
        if entry["type"] == "step_begin":
            result = results[entry["step"]] = {"cols": entry["cols"], "rows": [], "affected_row_count": 0}
        elif entry["type"] == "row":
            result["rows"].append(entry["row"])
        elif entry["type"] == "step_error":
            results[entry["step"]], errors[entry["step"]] = None, entry["error"]
    return {"step_results": results, "step_errors": errors}


def _describe(stream, sql):
    try:
        with stream.prepared(sql) as statement:
            return {
                "params": [{"name": name} for name in statement.parameters],
                "cols": _columns(statement),
                "is_explain": statement.is_explain,
                "is_readonly": statement.is_readonly,
            }
    except SQLiteError as error:
        raise RequestError("SQL_INPUT_ERROR", f"SQL input error: {error} (at offset 0)") from None


def _columns(statement):
    return [{"name": name, "decltype": declared} for name, declared in statement.columns]


def _encode(value):
    match value:
        case int():
            return {"type": "integer", "value": str(value)}
        case float():
            return {"type": "float", "value": value if math.isfinite(value) else None}
        case str():
            return {"type": "text", "value": value}
        case bytes():
            return {"type": "blob", "base64": base64.b64encode(value).decode().rstrip("=")}
    return {"type": "null"}


def _decode(value):
    match value:
        case {"type": "null"}:
            return None
        case {"type": "integer", "value": str(digits)}:
            return int(digits)
        case {"type": "float", "value": float(content)} | {"type": "text", "value": str(content)}:
            return content
        case {"type": "blob", "base64": str(text)}:
            return base64.b64decode(text + "==")
    raise AssertionError(f"{value} is no value of Hrana's")
