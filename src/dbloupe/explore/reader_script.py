"""The SQL that makes an account which can only read, and only what the rules leave."""

from dbloupe.engines import Dialect
from dbloupe.gate.inspection import Inspection
from dbloupe.gate.reader_plan import stays_text
from dbloupe.model.account import Readable, Reader, Remark, Withheld

_UNSAFE_NAME = "has a name, or a column's name, that an SQL shell might not keep as text"


def reader_script(inspection: Inspection, account: str, dialect: Dialect) -> list[str | Remark]:
    tables = [_if_safe_to_name(each, dialect) for each in inspection.tables_to_grant()]
    readable = [each for each in tables if isinstance(each, Readable)]
    withheld = [each for each in tables if isinstance(each, Withheld)]
    return [
        Remark("Run this as an administrator. Tables that are made later need a GRANT of their own."),
        *(Remark(f"{dialect.spell_table(each.table.name)} is not granted: it {each.reason}.") for each in withheld),
        *inspection.script_for(Reader(account, readable, withheld)),
    ]


def _if_safe_to_name(judged: Readable | Withheld, dialect: Dialect) -> Readable | Withheld:
    if isinstance(judged, Withheld):
        return judged
    names = filter(None, (judged.table.name.schema, judged.table.name.name, *(judged.columns or ())))
    return judged if all(stays_text(name, dialect) for name in names) else Withheld(judged.table, _UNSAFE_NAME)
