"""CUBRID's catalogue. Its views gain and rename columns between versions, so they are read whole and by name."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from operator import itemgetter

from dbloupe.engines.contract import Catalog, Listing
from dbloupe.engines.cubrid import definitions
from dbloupe.engines.cubrid.dialect import DIALECT, SYSTEM_SCHEMA
from dbloupe.engines.cubrid.literals import literals
from dbloupe.engines.cubrid.server import Reader, Record
from dbloupe.engines.cubrid.stored_code import view_queries
from dbloupe.model.catalog import ForeignKey, Index, ServerInfo, Table, TableDetail, TableName
from dbloupe.model.errors import ErrorKind, LoupeError

ByTable = defaultdict[TableName, list[Record]]

# Past this many names, reading a whole catalogue view is quicker than searching it.
_MOST_NAMES_IN_A_FILTER = 200
_GROUPS = "SELECT g.name AS name FROM db_user u, TABLE(u.groups) AS t(g) WHERE u.name = CURRENT_USER"
_SERIALS = "(SELECT s.owner.name AS owner_name, s.* FROM db_serial s) serials"
NO_READ_ONLY = "CUBRID has no read-only transaction, and any account can advance a serial or call INCR."


class CUBRIDCatalog(Catalog):
    def __init__(self, session: Reader) -> None:
        self._session = session
        self._name = session.server.name

    def server_info(self) -> ServerInfo:
        server, warnings = self._session.server, [NO_READ_ONLY]
        if server.user == "dba" or {"name": "DBA"} in self._session.records(_GROUPS):
            warnings.append(f"The user {server.user} has DBA rights. One that may only SELECT is safer.")
        return ServerInfo(f"CUBRID {server.version}", tuple(warnings))

    def schemas(self) -> Sequence[str]:
        users = self._session.records("SELECT name FROM db_user") if self._session.server.has_schemas else ()
        return [*sorted(user["name"].lower() for user in users), SYSTEM_SCHEMA]

    def tables(self, schema: str | None) -> Sequence[Table]:
        if schema == SYSTEM_SCHEMA:
            system = self._session.records("SELECT * FROM db_class WHERE is_system_class = 'YES'")
            names = (self._name(each["owner_name"], each["class_name"]) for each in system)
            return [Table(replace(name, bare=True), "view") for name in names]
        with self._session.transaction():
            classes = self._session.records("SELECT * FROM db_class WHERE is_system_class = 'NO'")
            parent_of = self._partitions() if any(each["partitioned"] == "YES" for each in classes) else {}
            synonyms = self._synonyms()
        counts, tables = Counter(parent_of.values()), {}
        for each in classes:
            name = self._name(each["owner_name"], each["class_name"])
            kind = "view" if each["class_type"] == "VCLASS" else "partitioned table" if counts[name] else "table"
            tables[name] = Table(name, kind, None, each["comment"] or None, parent_of.get(name), counts[name])
        for name, (target, comment) in synonyms.items():
            tables[name] = Table(name, "synonym", comment=comment or f"Stands for {DIALECT.spell_table(target)}")
        return [table for table in tables.values() if schema in {None, table.name.schema}]

    def estimate_rows(self, tables: Sequence[Table]) -> Mapping[TableName, int]:
        """As of the last UPDATE STATISTICS. Before the first, CUBRID says 0, which is therefore left out."""
        rows: Counter[TableName] = Counter()
        with self._session.transaction():
            counted_for = {table.name: table.name for table in tables if table.kind == "table"}
            if parents := {table.name for table in tables if table.partitions}:
                counted_for |= {part: parent for part, parent in self._partitions().items() if parent in parents}
            for name, table in counted_for.items():
                for record in self._about(f"GET STATISTICS '#objects' OF {DIALECT.quote_table(name)}"):
                    rows[table] += sum(record.values())
        return +rows

    def details(self, tables: Sequence[Table]) -> Sequence[TableDetail]:
        if not tables:
            return []
        with self._session.transaction():
            synonyms = self._synonyms() if any(table.kind == "synonym" for table in tables) else {}
            names = [synonyms[table.name][0] if table.name in synonyms else table.name for table in tables]
            attributes, serials = self._by_table("db_attribute", names), self._by_table(_SERIALS, names)
            indexes = self._indexes(names)
            partitions = self._by_table("db_partition", names) if any(each.partitions for each in tables) else {}
            primary_keys = {name: definitions.primary_key(indexes[name]) for name in names}
            outgoing, incoming = defaultdict(list), defaultdict(list)
            for key in self._foreign_keys(primary_keys):
                outgoing[key.table].append(key)
                incoming[key.target].append(key)
            return [
                TableDetail(
                    table,
                    definitions.columns(attributes[name], serials[name], self._shown_columns(name, attributes[name])),
                    primary_keys[name],
                    tuple(outgoing[name]),
                    tuple(incoming[name]),
                    tuple(indexes[name]),
                    partitioned_by=definitions.partitioning(partitions.get(name, ())),
                )
                for table, name in zip(tables, names, strict=True)
            ]

    def ddl(self, table: Table) -> str:
        name = DIALECT.spell_table(table.name)
        if table.kind == "synonym":
            targets = (target for each, (target, _) in self._synonyms().items() if each == table.name)
            return "".join(f"CREATE SYNONYM {name} FOR {DIALECT.spell_table(target)}" for target in targets)
        if table.kind != "view":
            return self._create_table(table.name)
        # The stored query has lost its aliases.
        attributes = self._by_table("db_attribute", [table.name])[table.name]
        columns = ", ".join(DIALECT.spell(column.name) for column in definitions.columns(attributes, (), {}))
        return f"CREATE VIEW {name} ({columns}) AS {' UNION ALL '.join(view_queries(self._session, table.name))}"

    def objects(self, kind: str, schema: str | None) -> Listing:
        columns, rows = {
            "schemas": (["name"], self._schema_rows),
            "indexes": (["name", "table", "columns", "unique"], self._index_rows),
            "sequences": (
                ["name", "current", "increment", "min", "max", "cycle", "column", "comment"],
                self._serial_rows,
            ),
            "routines": (["name", "kind", "returns", "language", "comment"], self._routine_rows),
            "triggers": (["name", "table", "comment"], self._trigger_rows),
            "inheritance": (["name", "parent"], self._inheritance_rows),
        }[kind]
        with self._session.transaction():
            listed = [[_spelt(cell) for cell in row] for owner, *row in rows() if schema in {None, owner}]
        return Listing(columns, sorted(listed, key=lambda row: str(row[:2])))

    def records(self, topic: str, table: TableName | None) -> Sequence[Record]:
        if topic == "serials":
            serials = self._session.records(f"SELECT * FROM {_SERIALS}")
            return [each | {"attr_name": definitions.serial_column(each)} for each in serials]
        if topic == "inheritance":
            return [{"table": name, "parent": parent} for name, parent in self._parents()]
        assert table
        view = {"columns": "db_attribute", "indexes": "db_index", "index_keys": "db_index_key"}[topic]
        return self._by_table(view, [table])[table]

    # Each row of a listing begins with the schema that it belongs to.

    def _schema_rows(self) -> Iterator[Sequence[object]]:
        return ((schema, DIALECT.spell(schema)) for schema in self.schemas() if schema != SYSTEM_SCHEMA)

    def _index_rows(self) -> Iterator[Sequence[object]]:
        names = [table.name for table in self.tables(None) if not table.part_of]
        indexes = self._indexes(names) if names else {}
        for name in names:
            for index in indexes[name]:
                yield name.schema, DIALECT.spell(index.name), name, [key.text for key in index.keys], index.unique

    def _serial_rows(self) -> Iterator[Sequence[object]]:
        for each in self._session.records(f"SELECT * FROM {_SERIALS}"):
            name, column = self._name(each["owner_name"], each["name"]), definitions.serial_column(each)
            numbers = (int(each[fact]) for fact in ("current_val", "increment_val", "min_val", "max_val"))
            serves = column and f"{DIALECT.spell(each['class_name'])}.{DIALECT.spell(column)}"
            yield name.schema, name, *numbers, bool(each["cyclic"]), serves, each["comment"]

    def _routine_rows(self) -> Iterator[Sequence[object]]:
        for each in self._session.records("SELECT * FROM db_stored_procedure"):
            facts = each["sp_type"].lower(), each["return_type"], each["lang"], each["comment"]
            yield self._name(each["owner"], "").schema, DIALECT.spell(each["sp_name"]), *facts

    def _trigger_rows(self) -> Iterator[Sequence[object]]:
        for each in self._session.records("SELECT * FROM db_trig"):
            name, target = self._name(each.get("owner_name"), each["trigger_name"]), each["target_class_name"]
            yield name.schema, name, target and self._name(each.get("target_owner_name"), target), each["comment"]

    def _inheritance_rows(self) -> Iterator[Sequence[object]]:
        partitions = self._partitions()
        return ((name.schema, name, parent) for name, parent in self._parents() if name not in partitions)

    def _parents(self) -> Iterator[tuple[TableName, TableName]]:
        for each in self._session.records("SELECT * FROM db_direct_super_class"):
            parent = self._name(each.get("super_owner_name"), each["super_class_name"])
            yield self._name(each.get("owner_name"), each["class_name"]), parent

    def _partitions(self) -> dict[TableName, TableName]:
        return {
            replace(parent, name=each["partition_class_name"]): parent
            for parent, records in self._grouped("SELECT * FROM db_partition").items()
            for each in records
        }

    def _synonyms(self) -> dict[TableName, tuple[TableName, str | None]]:
        records = self._session.records("SELECT * FROM db_synonym") if self._session.server.has_schemas else []
        return {
            self._name(each["synonym_owner_name"], each["synonym_name"]): (
                self._name(each["target_owner_name"], each["target_name"]),
                each["comment"],
            )
            for each in records
        }

    def _indexes(self, names: Collection[TableName]) -> Mapping[TableName, list[Index]]:
        indexes, keys = self._by_table("db_index", names), self._by_table("db_index_key", names)
        return {name: definitions.indexes(indexes[name], keys[name]) for name in names}

    def _foreign_keys(self, primary_keys: Mapping[TableName, Sequence[str]]) -> Iterator[ForeignKey]:
        """Only a table's DDL names a key's target, so that of each table which could point to these is read."""
        widths = set(map(len, primary_keys.values()))
        sources = self._grouped("SELECT * FROM db_index WHERE is_foreign_key = 'YES'")
        for name in sorted(sources, key=DIALECT.quote_table):
            if name in primary_keys or any(key["key_count"] in widths for key in sources[name]):
                ddl = self._create_table(name)
                for key in sorted(sources[name], key=itemgetter("index_name")):
                    yield from definitions.foreign_key(ddl, key["index_name"], name, self._session.server)

    def _shown_columns(self, table: TableName, attributes: Sequence[Record]) -> Mapping[str, str]:
        """Types that db_attribute gives only in part."""
        if not any(each["data_type"] in definitions.COMPOSITE_TYPES for each in attributes):
            return {}
        shown = self._about(f"SHOW COLUMNS FROM {DIALECT.quote_table(table)}")
        return {each["Field"]: each["Type"] for each in shown}

    def _create_table(self, table: TableName) -> str:
        return "".join(each["CREATE TABLE"] for each in self._about(f"SHOW CREATE TABLE {DIALECT.quote_table(table)}"))

    def _about(self, sql: str) -> list[Record]:
        """Nothing, for a table that was dropped or revoked since it was listed."""
        try:
            return self._session.records(sql)
        except LoupeError as error:
            if error.kind not in {ErrorKind.UNKNOWN_TABLE, ErrorKind.PERMISSION}:
                raise
        return []

    def _by_table(self, view: str, tables: Collection[TableName]) -> ByTable:
        names = sorted({table.name for table in tables})
        wanted = f"IN ({literals(names)})" if len(names) <= _MOST_NAMES_IN_A_FILTER else "IS NOT NULL"
        return self._grouped(f"SELECT * FROM {view} WHERE class_name {wanted}")

    def _grouped(self, sql: str) -> ByTable:
        grouped: ByTable = defaultdict(list)
        for each in self._session.records(sql):
            grouped[self._name(each.get("owner_name"), each["class_name"])].append(each)
        return grouped


def _spelt(cell: object) -> object:
    return DIALECT.spell_table(cell) if isinstance(cell, TableName) else cell
