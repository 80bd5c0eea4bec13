"""Tables from a file of CREATE TABLE statements, such as a dump. Nothing in it is run."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from sqlglot import exp
from sqlglot.tokens import Token, TokenType

from beamkit.errors import DataError, RowError
from beamkit.sql.dialects import Dialect
from beamkit.sql.schema import Column, ForeignKey, Table
from beamkit.sql.text import spelling, tokens
from beamkit.sql.validation import parse

_TABLE = r"create (or replace )?((temp|temporary|unlogged|materialized) )?(table|view) "
_WANTED = re.compile(rf"(?i)({_TABLE})|alter table .* add |insert into ")
# psql's own commands, and the rows after COPY, are not SQL.
_NOT_SQL = re.compile(r"(?ims)^copy [^\n]* from stdin;$.*?^\\\.$|^\\[^\n]*")
_MOST_INSERTS = 20

_Place = tuple[str | None, str]


def _statements(text: str, found: list[Token]) -> Iterator[tuple[int, str, bool]]:
    """(line, text, whether it makes a table) for those that say something about one."""
    ends = [at for at, token in enumerate(found) if token.token_type == TokenType.SEMICOLON]
    for first, end in zip([0, *(at + 1 for at in ends)], [*ends, len(found)], strict=True):
        own = found[first:end]
        if wanted := _WANTED.match(" ".join(spelling(text, token) for token in own[:12])):
            sql = re.sub(
                r"(?i)\)\s*(without rowid|strict|[\s,])+$",
                ")",
                text[own[0].start : own[-1].end + 1],
            )
            yield own[0].line, sql, bool(wanted[1])


class _Reader:
    def __init__(self, dialect: Dialect):
        self._dialect = dialect
        self.tables: dict[_Place, Table] = {}
        self.rows: dict[_Place, list[dict[str, str]]] = {}

    def _name(self, node: exp.Expr) -> str:
        found = node.find(exp.Identifier)
        name = node.name if found is None else found.name
        return name.lower() if self._dialect.folds_case and not (found and found.quoted) else name

    def _names(self, nodes: list[exp.Expr]) -> tuple[str, ...]:
        return tuple(map(self._name, nodes))

    def _target(self, node: exp.Expr) -> tuple[str | None, str, list[exp.Expr]]:
        """(namespace, table, what is in the parentheses after it)."""
        table, inside = (
            (node.this, node.expressions) if isinstance(node, exp.Schema) else (node, [])
        )
        space = self._name(table.args["db"]) if table.args.get("db") else None
        return None if space in ("main", "public") else space, self._name(table.this), inside

    def _place(self, node: exp.Expr) -> _Place:
        space, name, _ = self._target(node)
        return space, name if self._dialect.folds_case else name.lower()

    def _with(self, table: Table, part: exp.Expr) -> Table:
        """Add a column or a constraint."""
        names: tuple[str, ...] = ()
        if isinstance(part, exp.ColumnDef | exp.Identifier | exp.Literal):
            kind = part.args.get("kind")
            names = (self._name(part.this if isinstance(part, exp.ColumnDef) else part),)
            column = Column(names[0], kind.sql(self._dialect.name) if kind else "")
            table = replace(table, columns=(*table.columns, column))
        if primary := part.find(exp.PrimaryKey, exp.PrimaryKeyColumnConstraint):
            table = replace(table, primary_key=names or self._names(primary.expressions))
        for link in part.find_all(exp.Reference):
            space, other, targets = self._target(link.this)
            own = names or self._names(link.parent.expressions if link.parent else [])
            key = ForeignKey(own, other, self._names(targets), space)
            table = replace(table, foreign_keys=(*table.foreign_keys, key))
        return table

    def _selected(self, query: exp.Query) -> Iterator[Column]:
        for output in query.selects:
            if not output.is_star:
                yield Column(self._name(output.args.get("alias") or output.this or output))
                continue
            for source in query.find_all(exp.Table):
                known = self.tables.get(self._place(source))
                if known and output.text("table").lower() in ("", source.alias_or_name.lower()):
                    yield from known.columns

    def create(self, tree: exp.Expr) -> None:
        space, name, parts = self._target(tree.this)
        table = Table(name, (), namespace=space)
        for part in parts:
            table = self._with(table, part)
        if not table.columns and isinstance(tree.expression, exp.Query):
            table = replace(table, columns=tuple(self._selected(tree.expression)))
        if table.columns:
            self.tables[self._place(tree.this)] = table

    def alter(self, tree: exp.Expr) -> None:
        if (place := self._place(tree.this)) in self.tables:
            for action in tree.args.get("actions") or ():
                self.tables[place] = self._with(self.tables[place], action)

    def insert(self, tree: exp.Expr) -> None:
        if (table := self.tables.get(place := self._place(tree.this))) is None:
            return
        names = self._names(self._target(tree.this)[2]) or [one.name for one in table.columns]
        for row in tree.expression.expressions if isinstance(tree.expression, exp.Values) else ():
            cells = zip(names, row.expressions, strict=False)
            texts = {name.lower(): cell.name for name, cell in cells if cell.is_string}
            self.rows.setdefault(place, []).append(texts)


def read_ddl(path: Path, dialect: Dialect, samples: int) -> list[Table]:
    remedy = f"It is read as {dialect.title}; name another dialect with --dialect."
    try:
        text = path.read_text("utf-8-sig", "surrogateescape")
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from error
    text = _NOT_SQL.sub(lambda match: "\n" * match[0].count("\n"), text)
    if (found := tokens(text, dialect)) is None:
        raise DataError(f"{path} has a quote or a comment that is never closed. {remedy}")
    reader, inserts = _Reader(dialect), Counter[str]()
    for line, sql, creates in _statements(text, found):
        if sql[:6].lower() == "insert":  # a dump may have millions, and a few give the samples
            head = re.split(r"(?i)\(|\bvalues\b", sql, maxsplit=1)[0]
            inserts[head] += 1
            if not samples or inserts[head] > _MOST_INSERTS:
                continue
        try:
            tree = parse(sql, dialect)[0]
            if creates and not isinstance(tree, exp.Create):
                raise RowError("This statement is not understood.")
        except RowError as error:
            if creates:
                raise DataError(f"{path}, line {line}: {error} {remedy}") from error
            continue
        steps = {"create": reader.create, "alter": reader.alter, "insert": reader.insert}
        if step := steps.get(tree.key):
            step(tree)
    return [
        table.with_samples(
            [[row.get(c.name.lower()) for row in reader.rows.get(at, ())] for c in table.columns],
            samples,
        )
        for at, table in reader.tables.items()
    ]
