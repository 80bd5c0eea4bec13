"""Tables from a dump, or from a file of migrations. Nothing in it is run."""

import codecs
import functools
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from sqlglot import exp

from beamkit.errors import DataError, RowError
from beamkit.messages import warn
from beamkit.sql.definition import Definition, place_of
from beamkit.sql.dialects import MYSQL, Dialect
from beamkit.sql.samples import with_samples
from beamkit.sql.schema import Column, ForeignKey, Table
from beamkit.sql.validation import parse, quietly
from beamkit.sql.words import Words, statements

# psql's own commands and the rows after COPY are not SQL. MySQL's routines hold statements.
_NOT_READ = re.compile(
    r"(?ims)^copy [^\n]* from stdin;$.*?^\\\.$|^\\[^\n]*|^delimiter (?!;$).*?^delimiter ;$"
)
# mysqldump writes its views in comments that MySQL runs.
_RUN_BY_MYSQL = re.compile(r"(?s)/\*!\d{5}(.*?)\*/")
_KINDS = ("table", "view", "type", "function", "procedure", "trigger", "index", "rule", "schema")
_MOST_ROWS = 100


@functools.lru_cache(1024)
def _type(written: str, dialect: Dialect) -> str:
    """In its short form, which takes fewer tokens."""
    try:
        with quietly():
            return exp.DataType.build(written, dialect.name).sql(dialect.name)
    except Exception:  # a user's own type, or one that sqlglot does not know
        return written.removeprefix("public.")


class _Reader:
    def __init__(self, dialect: Dialect):
        self._dialect = dialect
        self._tables: dict[tuple[str | None, str], Definition] = {}
        self._labels: dict[str, tuple[str, ...]] = {}
        self._rows: dict[Definition, list[dict[str, str | None]]] = defaultdict(list)

    def _key(self, namespace: str | None, name: str) -> tuple[str | None, str]:
        return namespace, self._dialect.fold(name)

    def _find(self, path: list[str]) -> Definition | None:
        return self._tables.get(self._key(*place_of(path, self._dialect)))

    def read(self, words: Words) -> None:
        verb = words.take("create", "alter", "drop", "rename", "comment on", "insert")
        if verb == "insert":
            self._insert(words)
        elif verb == "comment on":
            self._comment(words)
        elif verb:
            words.until(*_KINDS, "on", "as")
            kind = words.take(*_KINDS)
            unless_there = words.take("if not exists", "if exists") == "if not exists"
            if kind == "type":
                self._enum(words)
            elif kind in ("table", "view") and verb == "create":
                self._create(words, kind == "view", unless_there)
            elif kind in ("table", "view"):
                {"alter": self._alter, "drop": self._drop, "rename": self._rename}[verb](words)

    def _create(self, words: Words, is_view: bool, unless_there: bool) -> None:
        path = words.path()
        if unless_there and self._find(path):
            return
        table = Definition(*place_of(path, self._dialect), self._dialect)
        if is_partition := words.take("partition of"):
            table.parent = self._copy(words, table)
        if is_virtual := words.take("using"):
            words.name()
        parts = [words.until(";")] if words.sees("like") else words.group()
        for parent in words.group() if words.take("inherits") else ():
            self._copy(parent, table)
        for part in () if is_partition else parts:
            if part.take("like"):
                self._copy(part, table)
            elif is_virtual and not part.find("="):
                table.put(Column(part.name()))
            elif not is_virtual:
                table.add(part)
        said = words.find("comment =", "comment")
        table.comment = said.string() or "" if said and not is_view else ""
        if query := words.find("as"):
            self._select(query, table)
        self._tables[self._key(table.namespace, table.name)] = table
        table.sources = table.sources if is_view else []

    def _copy(self, words: Words, table: Definition) -> Definition | None:
        if source := self._find(words.path()):
            table.columns |= source.columns
        return source

    def _select(self, words: Words, table: Definition) -> None:
        query = words.until(
            "with no data", "with data", "with check", "with local", "with cascaded"
        )
        try:
            (tree,) = parse(query.text, self._dialect)
        except (RowError, ValueError):
            tree = None
        if isinstance(tree, exp.Query):
            sources = [(one, self._source(one)) for one in tree.find_all(exp.Table)]
            table.sources = [source for _, source in sources if source]
            for column in () if table.columns else self._outputs(tree):
                table.put(column)
        elif not table.columns:
            warn(
                f"{table.name} (line {query.line}) is left out of the schema, since its query is "
                f"not understood as {self._dialect.title}. List its columns after its name."
            )

    def _name(self, node: exp.Identifier) -> str:
        return node.name.lower() if self._dialect.folds_case and not node.quoted else node.name

    def _source(self, node: exp.Table) -> Definition | None:
        path = [self._name(part) for part in node.parts if isinstance(part, exp.Identifier)]
        return self._find(path) if path else None

    def _outputs(self, query: exp.Query) -> Iterator[Column]:
        for output in query.selects:
            if not output.is_star:
                named = output.args.get("alias") or output.find(exp.Identifier)
                if output.output_name and isinstance(named, exp.Identifier):
                    yield Column(self._name(named))
                continue
            for node in query.find_all(exp.Table):
                known = self._source(node)
                if known and output.text("table").lower() in ("", node.alias_or_name.lower()):
                    yield from known.columns.values()

    def _alter(self, words: Words) -> None:
        words.take("only")
        if (table := self._find(words.path())) is None:
            return
        for action in words.parts():
            if verb := action.take("attach partition", "detach partition"):
                if part := self._find(action.path()):
                    part.parent = table if verb == "attach partition" else None
            elif action.take("rename to", "rename as"):
                space, name = place_of(action.path(), self._dialect)
                self._move(table, space or table.namespace, name)
            elif action.take("set schema"):
                self._move(table, *place_of([action.name(), table.name], self._dialect))
            elif action.take("comment =", "comment"):
                table.comment = action.string() or ""
            elif names := table.alter(action):
                for keys, label in self._references(table):
                    targets = table.renamed(keys[label].targets, *names)
                    keys[label] = replace(keys[label], targets=targets)
                for row in self._rows[table]:
                    row[names[1].lower()] = row.pop(names[0].lower(), None)

    def _references(self, table: Definition) -> list[tuple[dict[str, ForeignKey], str]]:
        return [
            (other.foreign_keys, label)
            for other in self._tables.values()
            for label, key in other.foreign_keys.items()
            if self._tables.get(self._key(key.namespace, key.table)) is table
        ]

    def _move(self, table: Definition, namespace: str | None, name: str) -> None:
        for keys, label in self._references(table):
            keys[label] = replace(keys[label], table=name, namespace=namespace)
        table.namespace, table.name = namespace, name
        self._tables = {self._key(one.namespace, one.name): one for one in self._tables.values()}

    def _rename(self, words: Words) -> None:
        for part in words.parts():
            if (table := self._find(part.path())) and part.take("to"):
                self._move(table, *place_of(part.path(), self._dialect))

    def _drop(self, words: Words) -> None:
        cascades = words.find("cascade") is not None
        gone = [table for part in words.parts() if (table := self._find(part.path()))]
        for table in gone:
            for keys, label in self._references(table) if cascades else ():
                del keys[label]
            self._tables.pop(self._key(table.namespace, table.name), None)
            gone += [view for view in self._tables.values() if cascades and table in view.sources]

    def _enum(self, words: Words) -> None:
        labels = self._labels.get(name := words.path()[-1].lower(), ())
        if words.take("as enum"):
            labels = words.strings()
        elif words.take("add value if not exists", "add value"):
            labels = (*labels, words.string() or "")
        elif words.take("rename value"):
            old, _, new = words.string(), words.take("to"), words.string() or ""
            labels = tuple(new if label == old else label for label in labels)
        elif words.take("rename to"):
            self._labels[words.name().lower()] = labels
        self._labels[name] = tuple(dict.fromkeys(labels))

    def _comment(self, words: Words) -> None:
        if kind := words.take("column", "table", "view", "materialized view", "foreign table"):
            path, _, text = words.path(), words.take("is"), words.string() or ""
            if kind == "column" and len(path) > 1 and (table := self._find(path[:-1])):
                table.change(path[-1], comment=text)
            elif kind != "column" and (table := self._find(path)):
                table.comment = text

    def _insert(self, words: Words) -> None:
        words.until("into")
        table = self._find(words.path()) if words.take("into") else None
        if table is None or len(self._rows[table]) >= _MOST_ROWS:
            return
        names = [name.lower() for name in words.names() or table.columns]
        words.until("values")
        while words.take("values", ",") and len(self._rows[table]) < _MOST_ROWS:
            cells = zip(names, words.group(), strict=False)
            self._rows[table].append({name: cell.string() for name, cell in cells})

    def _typed(self, column: Column) -> Column:
        named = column.type.rstrip("[]").rpartition(".")[2].strip('"').lower()
        kind = column.type and _type(column.type, self._dialect)
        return replace(column, type=kind, labels=self._labels.get(named, ()))

    def tables(self, samples: int) -> Iterator[Table]:
        for one in self._tables.values():
            if one.parent:  # a foreign key of a partition is shown as its table's
                one.parent.foreign_keys |= one.foreign_keys
        for one in self._tables.values():
            if not one.parent:
                table = replace(one.table(), columns=tuple(map(self._typed, one.columns.values())))
                values = [
                    [row.get(name.lower()) for row in self._rows[one]] for name in one.columns
                ]
                yield with_samples(table, values, samples)


def read_ddl(path: Path, dialect: Dialect, samples: int) -> list[Table]:
    remedy = f"It is read as {dialect.title}; name another dialect with --dialect."
    try:
        data = path.read_bytes()
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from error
    # A dump may hold any bytes among its rows.
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = re.sub(
        r"\r\n?", "\n", data.decode("utf-16" if is_wide else "utf-8-sig", "surrogateescape")
    )
    text = _NOT_READ.sub(lambda match: "\n" * match[0].count("\n"), text)
    reader = _Reader(dialect)
    try:
        for words in statements(
            _RUN_BY_MYSQL.sub(r"\1", text) if dialect is MYSQL else text, dialect
        ):
            try:
                reader.read(words)
            except ValueError as error:
                raise DataError(f"{path}, line {words.line}: {error} {remedy}") from error
    except ValueError as error:
        raise DataError(
            f"{path}, {error}: a quote or a comment is never closed. {remedy}"
        ) from None
    return list(reader.tables(samples))
