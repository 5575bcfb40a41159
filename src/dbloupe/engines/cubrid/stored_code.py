"""What a name may run: a view's query, a synonym's target, a stored function or a method."""

import re
from collections.abc import Collection, Iterable, Iterator

from dbloupe.engines.cubrid.dialect import DIALECT
from dbloupe.engines.cubrid.literals import literal
from dbloupe.engines.cubrid.server import Reader, Record
from dbloupe.model.catalog import TableName
from dbloupe.model.errors import ErrorKind, LoupeError
from dbloupe.model.statement import Mention, StoredCode

_CLASSES = """
SELECT class_type AS kind, owner_name, class_name AS name FROM db_class
WHERE class_name IN ({names}) AND is_system_class = 'NO'"""
_SYNONYMS = "SELECT 'SYNONYM', synonym_owner_name, synonym_name FROM db_synonym WHERE synonym_name IN ({names})"
_OWNERS = "SELECT 'USER', name, name FROM db_user WHERE name IN ({names})"
_FUNCTIONS = "SELECT 'FUNCTION', NULL, sp_name FROM db_stored_procedure WHERE sp_name IN ({names})"
# The server itself keeps the methods of its own classes out of a query.
_METHODS = """
SELECT 'FUNCTION', NULL, meth_name FROM db_method WHERE meth_name IN ({names})
AND class_name NOT IN ('db_authorization', 'db_authorizations', 'db_root', 'db_serial', 'db_user')"""
_UNREADABLE = "is stored code that could do anything (the URL's trusted_functions can allow it)"
_CALL = re.compile(r"([\w#]+)\]?\s*\(")


def code_behind(session: Reader, mentions: Collection[Mention], trusted: Collection[str]) -> Iterator[StoredCode]:
    if not mentions:
        return
    server = session.server
    wanted = {_owner_and_name(mention) for mention in mentions}
    calls = {_owner_and_name(mention)[1] for mention in mentions if mention.arguments is not None}
    found = _look_up(session, wanted, calls)
    for record in found:
        if record["kind"] == "FUNCTION" and record["name"].lower() not in trusted:
            yield StoredCode(record["name"], harm=_UNREADABLE)

    users = {record["name"].lower() for record in found if record["kind"] == "USER"}
    kinds = {server.name(record["owner_name"], record["name"]): record["kind"] for record in found}
    # Another user's synonym works, although the catalogue does not show it.
    unlisted = {server.name(owner, name) for owner, name in wanted if owner and owner.lower() in users} - kinds.keys()
    indirect = {
        name for name, kind in kinds.items() if kind in {"VCLASS", "SYNONYM"} and (name.bare or name.schema in users)
    }
    for name in sorted(indirect | unlisted, key=DIALECT.quote_table):
        queries = view_queries(session, name) if kinds.get(name) == "VCLASS" else []
        yield from (StoredCode(name.name, body=query) for query in queries)
        yield StoredCode(name.name, body=_calls_when_compiled(session, name, " ".join(queries)))


def view_queries(session: Reader, view: TableName) -> list[str]:
    records = session.records(f"SELECT * FROM db_vclass WHERE vclass_name = {literal(view.name)}")
    return [each["vclass_def"] for each in records if session.server.name(each.get("owner_name"), view.name) == view]


def _owner_and_name(mention: Mention) -> tuple[str | None, str]:
    """Both may stand in one pair of quotes, as in [dba.orders]."""
    owner, _, name = mention.name.rpartition(".")
    return owner or mention.qualifier, name


def _look_up(session: Reader, wanted: Collection[tuple[str | None, str]], calls: Collection[str]) -> list[Record]:
    names = {name for _, name in wanted}
    searches = [(_CLASSES, names, "LOWER"), (_FUNCTIONS, calls, "LOWER"), (_METHODS, calls, "LOWER")]
    if session.server.has_schemas:
        searches += [(_SYNONYMS, names, "LOWER"), (_OWNERS, {owner for owner, _ in wanted if owner}, "UPPER")]
    queries = [sql.format(names=_folded(among, fold)) for sql, among, fold in searches if among]
    return session.records(" UNION ALL ".join(queries))


def _folded(names: Iterable[str], fold: str) -> str:
    """Beyond ASCII the server's idea of letter case depends on its locale, so both its own and Python's are tried."""
    spellings = set()
    for name in names:
        spellings.add(literal(name.upper() if fold == "UPPER" else name.lower()))
        if not name.isascii():
            spellings |= {literal(name), f"{fold}({literal(name)})"}
    return ", ".join(sorted(spellings))


def _calls_when_compiled(session: Reader, name: TableName, own_text: str) -> str:
    """A view may stand on others that this account cannot see. The optimiser writes them all out, and runs nothing."""
    # ALL takes in the views that inherit from it. The join makes sure that there is a plan to print.
    for scope in "ALL", "ONLY":
        try:
            plan = session.plan(f"SELECT * FROM {scope} {DIALECT.quote_table(name)} v, db_root")
        except LoupeError as error:
            # What is missing or forbidden here is so for the statement too, which then gets the better error.
            if error.kind not in {ErrorKind.UNKNOWN_TABLE, ErrorKind.PERMISSION}:
                raise
        else:
            # A plan is not SQL, so quotes cannot be trusted to pair up. Only the view's own strings are known as such.
            for token in DIALECT.lexicon.pattern.finditer(own_text):
                if token.lastgroup == "string":
                    plan = plan.replace(token[0][token[0].index("'") :], "")
            calls = {f"[{call}]()" for call in _CALL.findall(plan)}
            return " ".join(sorted(calls)) + " s.nextval" * (".nextval" in plan)
    return ""
