"""How many of Spider's and BIRD's gold queries their schemas' grammars accept.

    python eval/sql/grammar_coverage.py DATA [--show]

DATA holds spider/{dev.json,database} and bird/{dev.json,dev_databases}.
"""

import argparse
import json
from pathlib import Path

import sqlglot
from llguidance import LLMatcher, LLTokenizer

from beamkit.errors import DataError
from beamkit.sql.catalog import Catalog
from beamkit.sql.grammar import query_grammar
from beamkit.sql.limits import QueryLimits
from beamkit.sql.location import Location
from beamkit.sql.validation import requote_values

SETS = {"spider": ("database", "query"), "bird": ("dev_databases", "SQL")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--show", action="store_true", help="print the queries that are refused")
    arguments = parser.parse_args()
    tokenizer = LLTokenizer("byte")
    for name, (folder, column) in SETS.items():
        accepted = total = 0
        matchers = {}
        with Catalog(Location(arguments.data / name / folder), QueryLimits()) as catalog:
            for row in json.loads((arguments.data / name / "dev.json").read_text()):
                try:
                    schema = catalog.database(row["db_id"]).schema
                except DataError:
                    continue
                if row["db_id"] not in matchers:
                    matchers[row["db_id"]] = LLMatcher(tokenizer, query_grammar(schema))
                # Spider writes strings in double quotes, which the grammar keeps for names.
                sql = requote_values(row[column], schema)
                text = sqlglot.transpile(sql, read="sqlite")[0].encode()
                matcher = matchers[row["db_id"]].deep_copy()
                taken = matcher.try_consume_tokens(list(text))
                whole = taken == len(text) and matcher.is_accepting()
                accepted, total = accepted + whole, total + 1
                if arguments.show and not whole:
                    print(f"  {text[:taken].decode()}<<<{text[taken:].decode()}")
        print(f"{name}: {accepted} of {total} ({accepted / total:.1%})")


if __name__ == "__main__":
    main()
