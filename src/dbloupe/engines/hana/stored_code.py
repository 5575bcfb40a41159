"""The routines and views behind a statement's names. Even one that only reads may advance a sequence."""

import re
from collections.abc import Collection, Iterator
from itertools import chain

from dbloupe.engines.contract import Session
from dbloupe.engines.hana.catalog_sql import in_batches
from dbloupe.engines.hana.dialect import DIALECT
from dbloupe.model.statement import Mention, StoredCode

_DEFINITIONS = """
    SELECT NAME, SCHEMA_NAME, NEEDS_PARENTHESES, DEFINITION, OBJECT_SCHEMA, OBJECT_NAME FROM (
        SELECT FUNCTION_NAME AS NAME, SCHEMA_NAME, 1 AS NEEDS_PARENTHESES, DEFINITION,
            '' AS OBJECT_SCHEMA, '' AS OBJECT_NAME FROM SYS.FUNCTIONS
        UNION ALL SELECT PROCEDURE_NAME, SCHEMA_NAME, 0, DEFINITION, '', '' FROM SYS.PROCEDURES WHERE READ_ONLY = 'TRUE'
        UNION ALL SELECT LIBRARY_NAME, SCHEMA_NAME, 0, DEFINITION, '', '' FROM SYS.LIBRARIES
        UNION ALL SELECT VIEW_NAME, SCHEMA_NAME, 0, DEFINITION, '', '' FROM SYS.VIEWS
        UNION ALL SELECT SYNONYM_NAME, SCHEMA_NAME, 0, NULL, OBJECT_SCHEMA, OBJECT_NAME FROM SYS.SYNONYMS
    ) WHERE SCHEMA_NAME <> 'SYS' AND OBJECT_SCHEMA <> 'SYS' AND NAME IN ({names})"""
_LONGEST_NAME = 127
_NEXTVAL = re.compile(r"\bNEXTVAL\b", re.IGNORECASE)


def code_behind(session: Session, mentions: Collection[Mention]) -> Iterator[StoredCode]:
    """A bare name is looked for in every schema, since each routine has a default schema of its own."""
    names = sorted({mention.name for mention in mentions if len(mention.name) <= _LONGEST_NAME})
    found = chain.from_iterable(session.fetch(sql, *batch) for sql, batch in in_batches(_DEFINITIONS, names))
    for name, schema, needs_parentheses, body, *target in found:
        uses = [each for each in mentions if each.name == name and each.qualifier in {None, schema}]
        if not any(use.arguments is not None or not needs_parentheses for use in uses):
            continue
        if all(target):
            # A synonym is taken for a call of its target, whatever that is.
            yield StoredCode(name, body=".".join(map(DIALECT.quote, target)) + "()")
        elif body and _hides_nextval(body):
            yield StoredCode(name, harm="may advance a sequence, which no rollback undoes")
        else:
            yield StoredCode(name, body=body)


def _hides_nextval(body: str) -> bool:
    """Whether NEXTVAL stands where the guard does not read: in dynamic SQL, or after an unclear comment."""
    if not _NEXTVAL.search(body):
        return False
    tokens = list(DIALECT.lexicon.tokens(body))
    if any(token.lastgroup in {"refused", "unclosed"} for token in tokens):
        return True
    is_dynamic = any(token[0].upper() in {"EXEC", "EXECUTE", "APPLY_FILTER"} for token in tokens)
    return is_dynamic and any(token.lastgroup == "string" and _NEXTVAL.search(token[0]) for token in tokens)
