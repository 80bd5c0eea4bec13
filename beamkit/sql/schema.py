"""A database's tables, and how a prompt shows them."""

import datetime
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from beamkit.sql.dialects import Dialect, quoted

_LONGEST_SAMPLE = 40


@dataclass(frozen=True)
class Column:
    name: str
    type: str = ""
    samples: tuple[str, ...] = ()


@dataclass(frozen=True)
class ForeignKey:
    """`targets` is empty where the key means the other table's primary key."""

    columns: tuple[str, ...]
    table: str
    targets: tuple[str, ...] = ()
    namespace: str | None = None


@dataclass(frozen=True)
class Table:
    """A table or a view. `namespace` is None where the name alone finds it."""

    name: str
    columns: tuple[Column, ...]
    primary_key: tuple[str, ...] = ()
    foreign_keys: tuple[ForeignKey, ...] = ()
    namespace: str | None = None

    def with_samples(self, values: Sequence[Iterable[object]], count: int) -> "Table":
        """`values` has some of each column's."""
        pairs = zip(self.columns, values, strict=True)
        columns = (replace(column, samples=_samples(own, count)) for column, own in pairs)
        return replace(self, columns=tuple(columns))


def _samples(values: Iterable[object], count: int) -> tuple[str, ...]:
    """Only texts and dates: a model has to see how they are spelt, and numbers cost many tokens."""
    texts = (str(value) for value in values if isinstance(value, str | datetime.date))
    # Not printable are a line break, which would end the comment, and undecodable bytes.
    fit = (text for text in texts if 0 < len(text) <= _LONGEST_SAMPLE and text.isprintable())
    return tuple(dict.fromkeys(fit))[:count]


@dataclass(frozen=True)
class Schema:
    dialect: Dialect
    tables: tuple[Table, ...]

    def path(self, name: str, namespace: str | None) -> str:
        return ".".join(self.dialect.quote(part) for part in (namespace, name) if part is not None)

    def render(self) -> str:
        return "\n".join(map(self.render_table, self.tables))

    def render_table(self, table: Table) -> str:
        def listed(names: Sequence[str]) -> str:
            return f"({', '.join(map(self.dialect.quote, names))})" if names else ""

        def target(key: ForeignKey) -> str:
            return f"REFERENCES {self.path(key.table, key.namespace)}{listed(key.targets)}"

        lines: list[tuple[str, Sequence[str]]] = []
        for column in table.columns:
            words = [self.dialect.quote(column.name), column.type]
            words += ["PRIMARY KEY"] * (table.primary_key == (column.name,))
            words += [target(key) for key in table.foreign_keys if key.columns == (column.name,)]
            lines.append((" ".join(filter(None, words)), column.samples))
        if len(table.primary_key) > 1:
            lines.append((f"PRIMARY KEY {listed(table.primary_key)}", ()))
        wide = [key for key in table.foreign_keys if len(key.columns) > 1]
        lines += [(f"FOREIGN KEY {listed(key.columns)} {target(key)}", ()) for key in wide]
        body = ""
        for number, (line, samples) in enumerate(lines, 1):
            shown = ", ".join(quoted(sample, "'") for sample in samples)
            body += f"  {line}{',' * (number < len(lines))}{shown and f' -- e.g. {shown}'}\n"
        return f"CREATE TABLE {self.path(table.name, table.namespace)} (\n{body});"
