"""What differs between the SQL dialects: quoting, reserved words, functions and types."""

import re
from dataclasses import dataclass

from beamkit.errors import UsageError

_PLAIN = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


def _words(*texts: str) -> tuple[str, ...]:
    return tuple(sorted({word for text in texts for word in text.split()}))


@dataclass(frozen=True)
class Dialect:
    """`name` is also sqlglot's. The functions are those that the grammar allows: all only read."""

    name: str
    title: str
    reserved: tuple[str, ...]
    scalars: tuple[str, ...]
    aggregates: tuple[str, ...]
    types: tuple[str, ...]
    # PostgreSQL turns an unquoted name to lower case, and then minds the case.
    folds_case: bool = False

    def needs_quotes(self, name: str) -> bool:
        changed = self.folds_case and name != name.lower()
        return changed or not _PLAIN.fullmatch(name) or name.lower() in self.reserved

    def quote(self, name: str) -> str:
        return quoted(name) if self.needs_quotes(name) else name


def quoted(name: str, mark: str = '"') -> str:
    return mark + name.replace(mark, mark * 2) + mark


_RESERVED = """
    all and as case cast check collate constraint create cross current_date current_time
    current_timestamp default deferrable distinct else end except false foreign from full group
    having in inner intersect into is isnull join left like limit natural not notnull null offset on
    or order outer primary references returning right select table then to true union unique using
    when where window with"""
_RESERVED_BEYOND_SQLITE = """
    analyse analyze any array asc asymmetric authorization binary both collation column concurrently
    current_catalog current_role current_schema current_user desc do fetch for freeze grant ilike
    initially lateral leading localtime localtimestamp only overlaps placing session_user similar
    some symmetric system_user tablesample trailing user variadic verbose"""
_SCALARS = """
    abs ceil ceiling coalesce exp floor length ln log log10 lower ltrim mod nullif pow power replace
    round rtrim sign sqrt substr substring trim upper"""
_SCALARS_BEYOND_SQLITE = """
    age array_length array_to_string ascii char_length chr concat concat_ws date date_part
    date_trunc greatest least left lpad make_date md5 now pi random regexp_replace repeat reverse
    right rpad split_part starts_with strpos to_timestamp translate trunc unnest"""
_AGGREGATES = "avg count max min sum"
_AGGREGATES_BEYOND_SQLITE = """
    array_agg bool_and bool_or corr covar_pop covar_samp mode percentile_cont percentile_disc stddev
    stddev_pop stddev_samp string_agg var_pop var_samp variance"""
_TYPES = "bigint boolean char date decimal float int integer numeric real smallint text varchar"

WINDOW_FUNCTIONS = _words(
    "cume_dist dense_rank first_value lag last_value lead nth_value ntile percent_rank rank",
    "row_number",
)

SQLITE = Dialect(
    "sqlite",
    "SQLite",
    _words(
        _RESERVED,
        "add alter autoincrement between commit delete drop escape exists glob index indexed",
        "insert nothing raise set transaction update values",
    ),
    _words(
        _SCALARS,
        "char date datetime format hex ifnull iif instr json_array_length json_extract julianday",
        "printf random strftime time typeof unicode unixepoch",
    ),
    _words(_AGGREGATES, "group_concat json_group_array total"),
    _words(_TYPES, "blob double"),
)
DUCKDB = Dialect(
    "duckdb",
    "DuckDB",
    _words(
        _RESERVED,
        _RESERVED_BEYOND_SQLITE,
        "anti asof at by describe glob lambda pivot pivot_longer pivot_wider positional qualify",
        "semi show summarize unpack unpivot",
    ),
    _words(
        _SCALARS,
        _SCALARS_BEYOND_SQLITE,
        "contains date_add date_diff date_sub datediff day dayname dayofweek ends_with epoch",
        "format hour if ifnull instr json_extract json_extract_string last_day len list_contains",
        "minute month monthname printf quarter regexp_extract regexp_matches strftime",
        "string_split strptime today week year",
    ),
    _words(
        _AGGREGATES,
        _AGGREGATES_BEYOND_SQLITE,
        "any_value arg_max arg_min count_if first group_concat last list max_by median min_by",
        "quantile_cont quantile_disc",
    ),
    (*_words(_TYPES, "blob double interval time timestamp timestamptz"), "double precision"),
)
POSTGRES = Dialect(
    "postgres",
    "PostgreSQL",
    _words(_RESERVED, _RESERVED_BEYOND_SQLITE),
    _words(
        _SCALARS,
        _SCALARS_BEYOND_SQLITE,
        "btrim cardinality format initcap jsonb_array_length jsonb_extract_path_text regexp_match",
        "string_to_array to_char to_date to_number width_bucket",
    ),
    _words(_AGGREGATES, _AGGREGATES_BEYOND_SQLITE, "every json_agg jsonb_agg"),
    (*_words(_TYPES, "interval json jsonb time timestamp timestamptz"), "double precision"),
    folds_case=True,
)
DIALECTS = {dialect.name: dialect for dialect in (SQLITE, DUCKDB, POSTGRES)}


def dialect_named(name: str) -> Dialect:
    key = str(name).lower().replace("postgresql", "postgres")
    if key not in DIALECTS:
        raise UsageError(f"dialect must be one of {', '.join(DIALECTS)}; got {name!r}.")
    return DIALECTS[key]
