"""How many gold queries and published predictions their schemas' grammars accept.

    python eval/sql/grammar_coverage.py DATA [--show] [--strict]

DATA holds spider/, bird/, chinook/ and pagila/. Each query is taken as it is written, but for
double-quoted strings. Only predictions that run are counted.
"""

import argparse
import functools
import json
from collections.abc import Iterator
from pathlib import Path

from llguidance import LLMatcher, LLTokenizer

from beamkit.errors import DataError
from beamkit.sql.catalog import Catalog
from beamkit.sql.dialects import POSTGRES
from beamkit.sql.grammar import query_grammar
from beamkit.sql.limits import QueryLimits
from beamkit.sql.location import Location
from beamkit.sql.validation import requote_values

Queries = list[tuple[str | None, str]]  # each with its db_id


def sets(data: Path) -> Iterator[tuple[str, Path, Queries]]:
    spider, databases = json.loads((data / "spider/dev.json").read_text()), data / "spider/database"
    ids = [row["db_id"] for row in spider]
    yield "spider gold", databases, [(row["db_id"], row["query"]) for row in spider]
    for path in sorted(data.glob("spider/predictions/*.sql")):
        lines = path.read_text().splitlines()
        yield f"spider {path.stem}", databases, list(zip(ids, lines, strict=True))
    bird, databases = json.loads((data / "bird/dev.json").read_text()), data / "bird/dev_databases"
    yield "bird gold", databases, [(row["db_id"], row["SQL"]) for row in bird]
    for path in sorted(data.glob("bird/predictions/*.json")):
        pairs = (one.split("\t----- bird -----\t") for one in json.loads(path.read_text()).values())
        yield f"bird {path.stem}", databases, [(db_id, sql) for sql, db_id in pairs]
    for name, database, file in (
        ("chinook", "chinook.sqlite", "questions.jsonl"),
        ("pagila", "pagila-schema.sql", "queries.jsonl"),
    ):
        lines = (data / name / file).read_text().splitlines()
        yield name, data / name / database, [(None, json.loads(line)["query"]) for line in lines]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--show", action="store_true", help="print the queries that are refused")
    parser.add_argument("--strict", action="store_true", help="count for the strict grammar")
    arguments = parser.parse_args()
    tokenizer = LLTokenizer("byte")

    @functools.cache
    def root(schema) -> LLMatcher:
        return LLMatcher(tokenizer, query_grammar(schema, strict=arguments.strict))

    for name, place, queries in sets(arguments.data):
        accepted = total = 0
        dialect = POSTGRES if name == "pagila" else None
        with Catalog(Location(place), QueryLimits(rows=1), dialect) as catalog:
            for db_id, sql in queries:
                try:
                    database = catalog.database(db_id)
                except DataError:
                    continue
                text = requote_values(sql.strip(), database.schema).encode()
                matcher = root(database.schema).deep_copy()
                taken = matcher.try_consume_tokens(list(text))
                whole = taken == len(text) and matcher.is_accepting()
                if database.executes and database.execute(sql).status == "error":
                    continue
                accepted, total = accepted + whole, total + 1
                if arguments.show and not whole:
                    print(f"  {text[:taken].decode()}<<<{text[taken:].decode()}")
        print(f"{name}: {accepted} of {total} ({accepted / total:.1%})")


if __name__ == "__main__":
    main()
