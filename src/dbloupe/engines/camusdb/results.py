"""A streamed result: a header with the columns, a line for each row, and a trailer that says how it ended."""

from collections.abc import Iterator, Sequence
from typing import TypeAlias

import msgspec

from dbloupe.engines.camusdb.errors import Outcome
from dbloupe.engines.camusdb.values import ResultColumn
from dbloupe.engines.http.failures import malformed
from dbloupe.model.results import Cursor


class _Notice(Outcome):
    columns: list[ResultColumn] | None = None
    total: int | None = None


Line: TypeAlias = list[msgspec.Raw] | _Notice
LINE: msgspec.json.Decoder[Line] = msgspec.json.Decoder(Line)


def cursor_over(lines: Iterator[Line]) -> Cursor:
    header = next(lines, None)
    if isinstance(header, _Notice):
        header.check()
    if not isinstance(header, _Notice) or header.columns is None:
        raise malformed("it does not begin with its columns")
    columns = header.columns
    return Cursor([each.name for each in columns], [each.type_name for each in columns], _rows(lines, columns))


def _rows(lines: Iterator[Line], columns: Sequence[ResultColumn]) -> Iterator[Sequence[object]]:
    for count, line in enumerate(lines):
        if isinstance(line, _Notice):
            # HTTP's status was sent with the first line, so a later failure can only stand here.
            line.check()
            # Reading to the very end also keeps the connection for the next request.
            if line.total != count or next(lines, None) is not None:
                raise malformed(f"its last line counts {line.total} rows, and {count} came before")
            return
        try:
            row = [column.value(cell) for column, cell in zip(columns, line, strict=True)]
        except (ValueError, OverflowError, RecursionError, msgspec.DecodeError):
            raise malformed(f"row {count + 1} does not fit the columns") from None
        yield row
    raise malformed("it ends before its last line")
