"""A reply laid out for a person. It goes by the reply's shape, so a new tool needs nothing here."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from rich import box
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from dbloupe.tools.reply import Reply

# Stored text must not be able to drive the terminal.
_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


def show(reply: Reply) -> None:
    console = Console(stderr=reply.is_error)
    for part in _parts(msgspec.json.decode(reply.text)):
        console.print(part)


def _parts(facts: dict[str, Any]) -> Iterator[RenderableType]:
    is_result = _is_result(facts)
    for key, fact in facts.items():
        if is_result and key == "row_count":
            yield _grid(facts["columns"], [[_cell(cell) for cell in row] for row in facts["rows"]])
            yield Text(f"{fact} row{'s' * (fact != 1)}", style="dim")
        elif key != "truncated" and fact != [] and not (is_result and key in {"columns", "types", "rows"}):
            yield from _fact(key, fact)


def _is_result(facts: dict[str, Any]) -> bool:
    return isinstance(facts.get("rows"), list) and "row_count" in facts


def _fact(key: str, fact: Any) -> Iterator[RenderableType]:
    label = Text(f"{_printable(key)}: ", style="bold")
    if isinstance(fact, dict):
        yield label
        yield from _parts(fact)
    elif not isinstance(fact, list) or not all(isinstance(item, dict) for item in fact):
        text = _text(fact)
        yield Text.assemble(label, "\n" * ("\n" in text.plain), text)
    elif any(_is_result(record) or any(map(_holds_records, record.values())) for record in fact):
        yield label
        for record in fact:
            yield from _parts(record)
            yield ""
    else:
        headers = list(dict.fromkeys(header for record in fact for header in record))
        yield label
        yield _grid(headers, [[_text(record.get(header, "")) for header in headers] for record in fact])


def _holds_records(value: object) -> bool:
    return isinstance(value, dict) or (isinstance(value, list) and any(isinstance(item, dict) for item in value))


def _grid(headers: Sequence[str], rows: Sequence[Sequence[Text]]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False)
    for header in headers:
        table.add_column(_cell(header), overflow="fold")
    for row in rows:
        table.add_row(*row)
    return table


def _text(value: object) -> Text:
    """Names share a line; phrases and pairs get one each."""
    if not isinstance(value, list):
        return _cell(value)
    are_names = not any(isinstance(item, list) or " " in str(item) for item in value)
    return Text(", " if are_names else "\n").join(map(_cell, value))


def _cell(value: object) -> Text:
    if value is None:
        return Text("NULL", style="dim")
    return Text(_printable(value if isinstance(value, str) else msgspec.json.encode(value).decode()))


def _printable(text: str) -> str:
    return _CONTROL.sub(lambda control: repr(control[0])[1:-1], text)
