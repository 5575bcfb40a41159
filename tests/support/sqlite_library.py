"""SQLite's C library, for what Python's module does not show: whether a statement is read-only, and where it ends."""

import ctypes.util
from contextlib import contextmanager
from ctypes import CDLL, CFUNCTYPE, byref, c_char_p, c_double, c_int, c_int64, c_void_p, string_at
from functools import cache

from tests.support.programs import missing

_ROW, _DONE = 100, 101
_COPY_IT = c_void_p(-1)
_STEPS_BETWEEN_LOOKS = 100_000
_RETURNS = {
    **dict.fromkeys(["errmsg", "column_name", "column_decltype", "bind_parameter_name"], c_char_p),
    "column_int64": c_int64,
    "column_double": c_double,
    "column_blob": c_void_p,
}


class SQLiteError(Exception):
    pass


@cache
def _library():
    return CDLL(ctypes.util.find_library("sqlite3") or missing("SQLite's library", "apt install libsqlite3-0"))


@cache
def _function(name):
    function = getattr(_library(), f"sqlite3_{name}")
    function.restype = _RETURNS.get(name, c_int)
    return function


def call(name, *arguments):
    return _function(name)(*arguments)


class Connection:
    def __init__(self, file):
        self.handle = c_void_p()
        call("open", bytes(file), byref(self.handle))
        call("busy_timeout", self.handle, 5000)

    def interrupt_when(self, condition):
        self._handler = CFUNCTYPE(c_int, c_void_p)(lambda _: condition())
        call("progress_handler", self.handle, _STEPS_BETWEEN_LOOKS, self._handler, None)

    @contextmanager
    def prepared(self, sql):
        text, handle, rest = sql.encode(), c_void_p(), c_char_p()
        if call("prepare_v2", self.handle, text, -1, byref(handle), byref(rest)):
            raise self.error()
        try:
            yield Prepared(self, handle, rest.value.decode())
        finally:
            call("finalize", handle)

    def error(self):
        return SQLiteError(call("errmsg", self.handle).decode())

    def close(self):
        call("close_v2", self.handle)


class Prepared:
    def __init__(self, connection, handle, rest):
        self._connection, self._handle = connection, handle
        self.rest = rest
        self.is_readonly = bool(call("stmt_readonly", handle))
        self.is_explain = bool(call("stmt_isexplain", handle))
        self.parameters = [
            self._text("bind_parameter_name", n + 1) for n in range(call("bind_parameter_count", handle))
        ]
        self.columns = [
            (self._text("column_name", n), self._text("column_decltype", n))
            for n in range(call("column_count", handle))
        ]

    def rows(self, values):
        for number, value in enumerate(values, 1):
            self._bind(number, value)
        while (status := call("step", self._handle)) == _ROW:
            yield [self._value(column) for column in range(len(self.columns))]
        if status != _DONE:
            raise self._connection.error()

    def _bind(self, number, value):
        match value:
            case int():
                call("bind_int64", self._handle, number, c_int64(value))
            case float():
                call("bind_double", self._handle, number, c_double(value))
            case str():
                call("bind_text", self._handle, number, value.encode(), len(value.encode()), _COPY_IT)
            case bytes():
                call("bind_blob", self._handle, number, value, len(value), _COPY_IT)

    def _value(self, column):
        kind = (None, "int64", "double", "text", "blob", None)[call("column_type", self._handle, column)]
        if kind in {"text", "blob"}:
            content = string_at(call("column_blob", self._handle, column), call("column_bytes", self._handle, column))
            return content.decode() if kind == "text" else content
        return kind and call(f"column_{kind}", self._handle, column)

    def _text(self, function, number):
        return (text := call(function, self._handle, number)) and text.decode()
