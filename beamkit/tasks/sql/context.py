"""What a question is given beside the schema: values, examples and notes."""

import itertools
from collections.abc import Iterator, Sequence

from beamkit.sql.catalog import Database
from beamkit.sql.nearest import Nearest
from beamkit.sql.prompt import Example
from beamkit.sql.schema import Schema
from beamkit.sql.text import tidy
from beamkit.sql.values import Match

_MOST_EXAMPLES, _MOST_NOTES, _MOST_VALUES = 3, 5, 6
_PLACES_OF_A_VALUE = 3


class Examples:
    """The user's own, as far as they are for this database and name nothing that is hidden."""

    def __init__(self, examples: Sequence[Example], database: Database, db_id: object):
        self._examples = [
            one._replace(query=tidy(one.query, database.dialect))
            for one in examples
            if (db_id is None or one.db_id in (None, str(db_id)))
            and not database.reveals(one.query)
        ]
        self._nearest = Nearest([one.question for one in self._examples])

    def __call__(self, text: str) -> list[Example]:
        """The nearest comes last. Where there are only a few, all are shown."""
        places = self._nearest(text, _MOST_EXAMPLES)
        if len(self._examples) <= _MOST_EXAMPLES:
            places += [at for at in range(len(self._examples)) if at not in places]
        return [self._examples[at] for at in reversed(places)]


class Notes:
    """Those that are too long to stand with the schema: each question gets the nearest."""

    def __init__(self, schema: Schema):
        self._notes = () if schema.shows_notes else schema.notes
        self._nearest = Nearest(self._notes)

    def __call__(self, text: str) -> list[str]:
        return [self._notes[at] for at in self._nearest(text, _MOST_NOTES)]


def value_hints(matches: Sequence[Match], schema: Schema) -> Iterator[str]:
    groups = itertools.groupby(matches, lambda match: match.span)
    for _, own in itertools.islice(groups, _MOST_VALUES):
        yield " or ".join(
            f"{schema.path(table.name, table.namespace)}.{schema.dialect.quote(column.name)} = "
            + schema.dialect.string(value)
            for table, column, value, *_ in itertools.islice(own, _PLACES_OF_A_VALUE)
        )
