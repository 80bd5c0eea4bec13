"""What a large schema costs, and whether a question keeps the tables that it needs.

    python eval/sql/large_schemas.py DATA kept [--offsets 0]
    python eval/sql/large_schemas.py DATA time [--model NAME]

`kept` merges all of Spider's schemas into one, without rows; a table whose name is taken gets a
number. `time` asks Chinook's questions of ten of its tables, alone and among 990 of Spider's.
"""

import argparse
import contextlib
import itertools
import json
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import sqlglot
from spider_steps import cpu_seconds, questions

import beamkit
from beamkit.sql.catalog import Catalog
from beamkit.sql.dialects import quoted
from beamkit.sql.limits import QueryLimits
from beamkit.sql.location import Location
from beamkit.sql.relevance import Relevance
from beamkit.tasks.sql.prompts import CHOSEN_TABLES

Names = dict[tuple[str, str], str]  # from a db_id and a table, in lower case


def statements(spider: Path, taken: set[str], names: Names) -> Iterator[str]:
    """Without end: the schemas come round again."""
    for schema in itertools.cycle(json.loads((spider / "tables.json").read_text())):
        own, columns = [], schema["column_names_original"]
        for table in schema["table_names_original"]:
            free = (f"{table}_{n}" if n > 1 else table for n in itertools.count(1))
            own.append(next(name for name in free if name.lower() not in taken))
            taken.add(own[-1].lower())
            names.setdefault((schema["db_id"], table.lower()), own[-1])
        targets = {
            key: f" REFERENCES {quoted(own[columns[to][0]])}({quoted(columns[to][1])})"
            for key, to in schema["foreign_keys"]
        }
        for number, name in enumerate(own):
            lines = (
                f"{quoted(column)} {schema['column_types'][at]}{targets.get(at, '')}"
                for at, (table, column) in enumerate(columns)
                if table == number
            )
            if not name.startswith("sqlite_"):
                yield f"CREATE TABLE {quoted(name)} ({', '.join(lines)});"


def add_tables(path: Path, spider: Path, count: int) -> Names:
    names: Names = {}
    with contextlib.closing(sqlite3.connect(path)) as database:
        taken = {name.lower() for (name,) in database.execute("SELECT name FROM sqlite_master")}
        script = "".join(itertools.islice(statements(spider, taken, names), count))
        database.executescript(f"BEGIN; {script} COMMIT")
    return names


def kept(spider: Path, folder: Path, offsets: list[int]) -> None:
    schemas = json.loads((spider / "tables.json").read_text())
    count = sum(not t.startswith("sqlite_") for s in schemas for t in s["table_names_original"])
    names = add_tables(folder / "all.sqlite", spider, count)
    with Catalog(Location(folder / "all.sqlite"), QueryLimits()) as catalog:
        relevance = Relevance(catalog.database(None).schema)
    rows, whole = [row for offset in offsets for row in questions(spider, offset)], 0
    for row in rows:
        tables = sqlglot.parse_one(row["query"], "sqlite").find_all(sqlglot.exp.Table)
        chosen = {table.name for table in relevance.ranking(row["question"], CHOSEN_TABLES)}
        whole += {names[row["db_id"], table.name.lower()] for table in tables} <= chosen
    print(f"Of {count} tables, {whole} of {len(rows)} questions keep all that they need.")


def timed(data: Path, folder: Path, model: str, dtype: str) -> None:
    lines = (data / "chinook/questions.jsonl").read_text().splitlines()
    rows, engine = list(map(json.loads, lines)), beamkit.load(model, dtype=dtype)
    for count in (10, 1000):
        path = shutil.copyfile(data / "chinook/chinook.sqlite", folder / f"{count}.sqlite")
        with contextlib.closing(sqlite3.connect(path)) as database:
            database.execute("DROP TABLE PlaylistTrack")
        add_tables(path, data / "spider", count - 10)
        started = time.monotonic(), cpu_seconds()
        beamkit.text_to_sql(rows[:1], path, model=engine, show="prompt")
        wall, indexing = time.monotonic() - started[0], cpu_seconds() - started[1]
        # The first question also pays for the schema's KV, which a long job pays for once.
        beamkit.text_to_sql(["How many artists are there?"], path, model=engine)
        before = cpu_seconds()
        results = beamkit.text_to_sql(rows, path, model=engine)
        each = (cpu_seconds() - before - indexing) / len(rows)
        print(
            f"{count} tables: indexed in {indexing:.1f} s of CPU ({wall:.1f} s in all), then "
            f"{each:.2f} s a question; {sum(map(bool, results['error']))} failed.",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("what", choices=("kept", "time"))
    parser.add_argument("--offsets", type=int, nargs="+", default=[0], help="1 and 3 to tune")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--dtype", default="float32")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.what == "kept":
            kept(arguments.data / "spider", Path(folder), arguments.offsets)
        else:
            timed(arguments.data, Path(folder), arguments.model, arguments.dtype)


if __name__ == "__main__":
    main()
