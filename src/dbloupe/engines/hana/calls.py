"""CALL: which procedure it would run, whether that one only reads, and how its outputs come back."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

from dbloupe.engines.contract import Session
from dbloupe.engines.dialect import SINGLE_QUOTED, strip_quotes
from dbloupe.engines.hana.dialect import DIALECT
from dbloupe.model.catalog import TableName
from dbloupe.model.errors import ErrorKind, LoupeError
from dbloupe.model.statement import Statement

_PROCEDURE = "SELECT READ_ONLY FROM SYS.PROCEDURES WHERE SCHEMA_NAME = ? AND PROCEDURE_NAME = ?"
_PARAMETERS = """SELECT PARAMETER_NAME, PARAMETER_TYPE, DATA_TYPE_NAME FROM SYS.PROCEDURE_PARAMETERS
    WHERE SCHEMA_NAME = ? AND PROCEDURE_NAME = ? ORDER BY POSITION"""
_SYNONYM = """SELECT S.OBJECT_SCHEMA, S.OBJECT_NAME, S.OBJECT_DATABASE, D.DATABASE_NAME
    FROM SYS.SYNONYMS S, SYS.M_DATABASE D WHERE S.SCHEMA_NAME = ? AND S.SYNONYM_NAME = ?"""
_MOST_SYNONYM_STEPS = 8
_FORM = "Write CALL [schema.]procedure(arguments), with ? for each output."
_WHICH = "list_objects with kind=routines shows which are read-only."
_CONSTANTS = {"?": None, "NULL": None, "TRUE": True, "FALSE": False}


class Parameter(NamedTuple):
    name: str
    direction: str
    type: str

    @property
    def is_scalar_output(self) -> bool:
        return self.direction != "IN" and self.type != "TABLE_TYPE"


@dataclass(frozen=True)
class Call:
    """A call of a procedure that the catalogue marks read-only."""

    statement: Statement
    procedure: TableName
    parameters: Sequence[Parameter]

    def arguments(self) -> list[object]:
        """A value for each parameter. Only `callproc` returns scalar outputs, and it takes values instead of SQL."""
        # No statement holds a NUL, so this mark is told from a ? that was typed.
        texts = _argument_texts(self.statement.render(lambda slot: "\0"))
        given = iter(self.statement.positional_values)
        if len(texts) != len(self.parameters):
            raise self._misfit()
        return [next(given) if text == "\0" else self._literal(text) for text in texts]

    def _literal(self, text: str) -> object:
        if text.upper() in _CONSTANTS:
            return _CONSTANTS[text.upper()]
        if string := re.fullmatch(rf"[nN]?({SINGLE_QUOTED})", text):
            return strip_quotes(string[1])
        if number := re.fullmatch(r"(?:([+-]) )?([0-9]+(\.[0-9]*)?|(\.[0-9]+))", text):
            return (Decimal if "." in text else int)((number[1] or "") + number[2])
        raise self._misfit()

    def _misfit(self) -> LoupeError:
        name = DIALECT.spell(self.procedure.name)
        marks = ", ".join("?" if each.direction == "OUT" else f":{each.name.lower()}" for each in self.parameters)
        message = f"{name} has scalar outputs, so it needs every argument, in order, as a placeholder or a literal"
        return LoupeError(ErrorKind.INVALID_ARGUMENT, message, f"Write CALL {name}({marks}).")


def checked_call(session: Session, statement: Statement, current_schema: str) -> Call | None:
    """None for any other statement. A CALL is refused unless that very procedure is marked read-only."""
    if DIALECT.opening_word(statement.pieces[0]) != "CALL":
        return None
    *qualifier, name = _called_name(list(DIALECT.lexicon.tokens(statement.render()))[1:])
    subject = f"CALL {DIALECT.spell(name)}"
    places = [TableName(schema, name) for schema in qualifier or (current_schema, "PUBLIC")]
    for _ in range(_MOST_SYNONYM_STEPS):
        if not places:
            break
        place, *places = places
        if procedure := session.fetch(_PROCEDURE, place.schema, place.name):
            if procedure != [("TRUE",)]:
                raise _refusal(subject, "is not declared READS SQL DATA, so it may write", _WHICH)
            parameters = session.fetch(_PARAMETERS, place.schema, place.name)
            return Call(statement, place, [Parameter(*row) for row in parameters])
        for schema, target, database, own_database in session.fetch(_SYNONYM, place.schema, place.name):
            if database and database != own_database:
                raise _refusal(subject, "leads to another database, whose catalogue cannot be checked", _WHICH)
            places = [TableName(schema, target)]
    raise _refusal(subject, "names no procedure that this user can see in the catalogue", _WHICH)


def _called_name(tokens: Sequence[re.Match[str]]) -> list[str]:
    """The one or two parts of the name, from the tokens after CALL."""
    keys = [token[0].upper() for token in tokens]
    opening = keys.index("(") if "(" in keys else len(keys)
    parts = tokens[:opening:2]
    # SAP does not say how it folds other letters, and a wrong guess would vouch for another procedure.
    is_name = all(each.lastgroup == "quoted_name" or (each.lastgroup == "word" and each[0].isascii()) for each in parts)
    if opening not in {1, 3} or not is_name or set(keys[1:opening:2]) - {"."}:
        advice = f"{_FORM} Quote a name with letters beyond A to Z."
        raise _refusal("this CALL", "does not plainly name one procedure of this database", advice)
    if [key for depth, key in _with_depth(keys[opening:]) if depth <= 0] not in ([], ["WITH", "HINT"]):
        raise _refusal("this CALL", "has more than a hint after it; ASYNC and WITH OVERVIEW do more than read", _FORM)
    lexicon = DIALECT.lexicon
    return [lexicon.fold(part[0]) if part.lastgroup == "word" else lexicon.unquote(part[0]) for part in parts]


def _argument_texts(sql: str) -> list[str]:
    """What stands between the commas, from the first parenthesis on."""
    arguments: list[list[str]] = [[]]
    for depth, text in _with_depth([token[0] for token in DIALECT.lexicon.tokens(sql)]):
        if depth == 1 and text == ",":
            arguments.append([])
        elif depth or any(arguments):
            arguments[-1].append(text)
    return [" ".join(argument) for argument in arguments]


def _with_depth(texts: Sequence[str]) -> Iterator[tuple[int, str]]:
    """Each token but the outermost parentheses, with the number of them that are open around it."""
    depth = 0
    for text in texts:
        before, depth = depth, depth + (text == "(") - (text == ")")
        if {before, depth} != {0, 1}:
            yield depth, text


def _refusal(subject: str, reason: str, advice: str) -> LoupeError:
    return LoupeError(ErrorKind.REFUSED, f"{subject} is refused: it {reason}", advice)
