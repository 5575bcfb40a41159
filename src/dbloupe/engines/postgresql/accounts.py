"""PostgreSQL's roles: what one could do beyond reading, and the SQL for one that cannot."""

from collections.abc import Iterator

from dbloupe.engines.accounts import select_on
from dbloupe.engines.contract import Accounts, Session
from dbloupe.engines.postgresql.dialect import DIALECT
from dbloupe.model.account import Reader, Remark, Script
from dbloupe.model.catalog import TableName
from dbloupe.model.diagnosis import Diagnosis, Finding, Severity
from dbloupe.model.errors import first_few

_NAMES_SHOWN = 5
_OWN_SCHEMA = "n.nspname !~ '^(pg_|information_schema$)'"
_TABLES = f"""pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND {_OWN_SCHEMA}"""
_MAY_WRITE = """(has_any_column_privilege({0}, c.oid, 'INSERT, UPDATE')
    OR has_table_privilege({0}, c.oid, 'DELETE, TRUNCATE, TRIGGER'))"""
_DEFINERS = f"""pg_proc p JOIN pg_namespace n ON n.oid = p.pronamespace
WHERE p.prosecdef AND p.prorettype NOT IN ('trigger'::regtype, 'event_trigger'::regtype) AND {_OWN_SCHEMA}"""

# SET ROLE gives the rights of each of these, inherited or not.
_MINE = "WITH mine AS (SELECT * FROM pg_roles WHERE pg_has_role(session_user, oid, 'MEMBER'))"
_SUPERUSERS = f"{_MINE} SELECT session_user FROM mine WHERE rolsuper"
_POWERS = {
    "holds": """SELECT power FROM mine, LATERAL (VALUES
            ('CREATEROLE', rolcreaterole), ('CREATEDB', rolcreatedb), ('REPLICATION', rolreplication),
            ('BYPASSRLS', rolbypassrls),
            (rolname::text, rolname ~ '^pg_' AND rolname !~ '^pg_(read_all_|monitor|stat_scan|database_owner)')
        ) powers(power, is_held) WHERE is_held""",
    "can change the tables": f"""SELECT c.oid::regclass::text FROM mine, {_TABLES}
        AND (c.relowner = mine.oid OR {_MAY_WRITE.format("mine.oid")})""",
    "can advance the sequences": """SELECT seqrelid::regclass::text FROM mine, pg_sequence
        WHERE has_sequence_privilege(mine.oid, seqrelid, 'USAGE, UPDATE')""",
    "can make objects in the schemas": f"""SELECT n.nspname::text FROM mine, pg_namespace n
        WHERE {_OWN_SCHEMA} AND has_schema_privilege(mine.oid, n.oid, 'CREATE')""",
    "can make schemas in the database": """SELECT current_database()::text FROM mine
        WHERE has_database_privilege(mine.oid, current_database(), 'CREATE')""",
    "can run with their owner's rights the functions": f"""SELECT p.oid::regprocedure::text FROM mine, {_DEFINERS}
        AND has_function_privilege(mine.oid, p.oid, 'EXECUTE') AND has_schema_privilege(mine.oid, n.oid, 'USAGE')""",
}

_PUBLIC_TABLES = f"""
SELECT n.nspname, c.relname, has_any_column_privilege('public', c.oid, 'SELECT'), {_MAY_WRITE.format("'public'")}
FROM {_TABLES} ORDER BY 1, 2"""
_OTHER_PUBLIC_RIGHTS = f"""
SELECT format('CREATE ON SCHEMA %I', n.nspname) FROM pg_namespace n
WHERE {_OWN_SCHEMA} AND has_schema_privilege('public', n.oid, 'CREATE')
UNION ALL SELECT format('%s ON DATABASE %I', privilege, current_database())
FROM unnest('{{CREATE,TEMPORARY}}'::text[]) privilege
WHERE has_database_privilege('public', current_database(), privilege)
UNION ALL SELECT format('USAGE, UPDATE ON SEQUENCE %s', seqrelid::regclass) FROM pg_sequence
WHERE has_sequence_privilege('public', seqrelid, 'USAGE, UPDATE')
UNION ALL SELECT format('EXECUTE ON ROUTINE %I.%I(%s)', n.nspname, p.proname, oidvectortypes(p.proargtypes))
FROM {_DEFINERS} AND has_function_privilege('public', p.oid, 'EXECUTE')
ORDER BY 1"""


def _review(session: Session) -> Diagnosis:
    if found := session.fetch(_SUPERUSERS):
        text = f"The role {found[0][0]} is a superuser, or can become one: it can change anything, files included."
        return Diagnosis([Finding(Severity.WARNING, text)])
    findings = []
    for power, query in _POWERS.items():
        if names := sorted({name for (name,) in session.fetch(f"{_MINE} {query}")}):
            findings.append(Finding(Severity.WARNING, f"The role {power} {first_few(names, _NAMES_SHOWN)}."))
    return Diagnosis(findings)


def _script(session: Session, reader: Reader) -> Script:
    [(database,)] = session.fetch("SELECT current_database()")
    role = DIALECT.quote(reader.name)
    yield "SET client_encoding = 'UTF8'"
    # If the role exists, nothing is added to the rights that it has.
    yield "BEGIN"
    yield f"CREATE ROLE {role} LOGIN"
    yield f"ALTER ROLE {role} SET default_transaction_read_only = on"
    yield f"GRANT CONNECT ON DATABASE {DIALECT.quote(database)} TO {role}"
    for schema in dict.fromkeys(each.table.name.schema or "" for each in reader.readable):
        yield f"GRANT USAGE ON SCHEMA {DIALECT.quote(schema)} TO {role}"
    for each in reader.readable:
        yield f"GRANT {select_on(each, DIALECT)} ON TABLE {DIALECT.quote_table(each.table.name)} TO {role}"
    yield "COMMIT"
    yield Remark(rf"Give the role a password. In psql: \password {role}")
    if rights := list(_rights_of_everyone(session, reader)):
        yield Remark("Every role also has what PUBLIC has. If no other role relies on these, take them back:")
        yield from (Remark(f"REVOKE {each} FROM PUBLIC;") for each in rights)


def _rights_of_everyone(session: Session, reader: Reader) -> Iterator[str]:
    protected = {each.table.name for each in reader.withheld} | {
        each.table.name for each in reader.readable if each.protected
    }
    for schema, name, may_read, may_write in session.fetch(_PUBLIC_TABLES):
        table = TableName(schema, name)
        if may_read and table in protected:
            yield f"ALL ON TABLE {DIALECT.quote_table(table)}"
        elif may_write:
            yield f"INSERT, UPDATE, DELETE, TRUNCATE, TRIGGER ON TABLE {DIALECT.quote_table(table)}"
    yield from (right for (right,) in session.fetch(_OTHER_PUBLIC_RIGHTS))


ACCOUNTS = Accounts(review=_review, script=_script)
