"""One awkward database, in SQLite, DuckDB and servers that the tests start."""

import hashlib
import os
import shutil
import sqlite3
import subprocess
import tempfile
import time
from concurrent.futures import Future, wait
from pathlib import Path

import duckdb
import psycopg
import pymysql
import pytest

import beamkit
from beamkit import BeamParams, Hypothesis, Result
from beamkit.sql.catalog import Catalog
from beamkit.sql.limits import QueryLimits
from beamkit.sql.location import Location
from beamkit.tasks.sql import TextToSql
from tests.support import tokenizers
from tests.support.models import tiny_model

PASSWORD = "s3cret-w0rd"
KINDS = ("sqlite", "duckdb", "postgres")
DDL = f"""
CREATE TABLE customer (id INTEGER PRIMARY KEY, name TEXT, city TEXT);
CREATE TABLE "order" (
    id INTEGER PRIMARY KEY,
    customer_id INTEGER REFERENCES customer(id),
    "Unit Price (EUR)" REAL,
    "group" TEXT
);
CREATE TABLE numbers (n INTEGER);
CREATE VIEW parisian AS SELECT name FROM customer WHERE city = 'Paris';
INSERT INTO customer VALUES (1, 'Cafe', 'Paris'), (2, 'Mill''s', 'Oslo'), (3, 'Dock', 'Paris');
INSERT INTO "order" VALUES (1, 1, 2.5, 'a'), (2, 1, 4.0, 'b'), (3, 2, 4.0, 'a');
INSERT INTO numbers VALUES {", ".join(f"({n})" for n in range(20_000))};
"""
# Each database's way to hold bytes that are not UTF-8.
BROKEN = {
    "sqlite": "CREATE TABLE broken AS SELECT CAST(x'6361ff66' AS TEXT) AS cell",
    "duckdb": r"CREATE TABLE broken (cell BLOB); INSERT INTO broken VALUES ('ca\xFFf'::BLOB)",
    "postgres": r"CREATE TABLE broken (cell TEXT); INSERT INTO broken VALUES (E'ca\xFFf')",
}


def _binaries():
    on_path = shutil.which("initdb")
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    found = found or list(Path(__file__).parents[2].glob(".venv-postgres/bin/initdb"))
    if not (on_path or found):
        pytest.fail("These tests need PostgreSQL, which `make test` installs.")
    return Path(on_path or found[-1]).resolve().parent


@pytest.fixture(scope="session")
def postgres_server():
    """A function from a database's name to its URL. The server listens on its own socket only."""
    binaries, user = _binaries(), "nobody" if os.geteuid() == 0 else None  # it refuses root
    with tempfile.TemporaryDirectory(prefix="beamkit-pg-", dir="/tmp") as folder:  # a short path

        def run(program, *arguments):
            command = [binaries / program, "-D", f"{folder}/data", *arguments]
            subprocess.run(command, check=True, user=user, cwd=folder, stdout=subprocess.DEVNULL)

        Path(folder, "password").write_text(PASSWORD)
        if user:
            for path in (folder, f"{folder}/password"):
                shutil.chown(path, user)
        login = ["-U", "owner", "-A", "scram-sha-256", f"--pwfile={folder}/password"]
        run("initdb", *login, "-E", "SQL_ASCII", "--locale=C", "--no-sync")
        settings = f"-k {folder} -p 5432 -c listen_addresses= -c fsync=off"
        run("pg_ctl", "-w", "-l", f"{folder}/log", "-o", settings, "start")
        try:
            yield lambda name: f"postgresql://owner:{PASSWORD}@/{name}?host={folder}&port=5432"
        finally:
            run("pg_ctl", "-m", "immediate", "stop")


@pytest.fixture(scope="session")
def mariadb():
    """Its socket, which is all that it listens on. `root` has no password, and every right."""
    if not (server := shutil.which("mariadbd", path=f"{os.environ['PATH']}:/usr/sbin")):
        pytest.fail("These tests need MariaDB, which `make test` installs.")
    with tempfile.TemporaryDirectory(prefix="beamkit-my-", dir="/tmp") as folder:
        options = ["--no-defaults", f"--datadir={folder}/data", "--innodb-log-file-size=4M"]
        options += ["--user=root"] * (os.geteuid() == 0)
        install = ["mariadb-install-db", *options, "--auth-root-authentication-method=normal"]
        subprocess.run([*install, "--skip-test-db"], check=True, capture_output=True)
        options += [
            f"--socket={folder}/socket",
            "--skip-networking",
            f"--log-error={folder}/log.err",
        ]
        with subprocess.Popen([server, *options], stderr=subprocess.DEVNULL) as process:
            try:
                while "ready for connections" not in _text(Path(folder, "log.err")):
                    assert process.poll() is None, _text(Path(folder, "log.err"))
                    time.sleep(0.05)
                yield f"{folder}/socket"
            finally:
                process.kill()


def _text(path):
    return path.read_text() if path.exists() else ""


def mariadb_cursor(socket, database=None):
    several = pymysql.constants.CLIENT.MULTI_STATEMENTS
    settings = {"unix_socket": socket, "user": "root", "autocommit": True, "client_flag": several}
    return pymysql.connect(database=database, **settings).cursor()


@pytest.fixture(scope="session")
def build(tmp_path_factory, request):
    """A function that makes a database from a script, and returns its path or URL."""

    def make(kind, script, name="shop", encoding="UTF8"):
        folder = tmp_path_factory.mktemp(kind)
        path = folder / f"{name}.{kind}"
        if kind == "mysql":
            socket, name = request.getfixturevalue("mariadb"), folder.name
            with mariadb_cursor(socket) as cursor:
                cursor.execute(f"CREATE DATABASE {name} CHARSET utf8mb4; USE {name}; {script}")
            return f"mysql://root@/{name}?unix_socket={socket}"
        if kind == "postgres":
            url = request.getfixturevalue("postgres_server")
            with psycopg.connect(url("postgres"), autocommit=True) as connection:
                connection.execute(
                    f"CREATE DATABASE {folder.name} ENCODING '{encoding}' TEMPLATE template0"
                )
            with psycopg.connect(url(folder.name), client_encoding="UTF8") as connection:
                connection.execute(script)
            return url(folder.name)
        connection = sqlite3.connect(path) if kind == "sqlite" else duckdb.connect(path)
        (connection.executescript if kind == "sqlite" else connection.execute)(script)
        connection.close()
        return str(path)

    return make


def _state(kind, place):
    """Every byte in the database's folder; for a server, its whole dump."""
    if kind == "postgres":
        dump = subprocess.run([_binaries() / "pg_dump", place], check=True, capture_output=True)
        return [line for line in dump.stdout.splitlines() if b"restrict " not in line]
    files = Path(place).parent.iterdir()
    return {file.name: hashlib.sha256(file.read_bytes()).hexdigest() for file in files}


@pytest.fixture(scope="session")
def _shops(build):
    return {kind: build(kind, DDL + BROKEN[kind], encoding="SQL_ASCII") for kind in KINDS}


@pytest.fixture(params=KINDS)
def kind(request):
    return request.param


@pytest.fixture
def shop(kind, _shops):
    """Its path or URL. Every test that uses it also checks that it has not changed."""
    before = _state(kind, _shops[kind])
    yield _shops[kind]
    assert _state(kind, _shops[kind]) == before


@pytest.fixture
def connect():
    catalogs = []

    def database(place, dialect=None, visibility=None, notes=None, **limits):
        catalogs.append(
            Catalog(Location(place), QueryLimits(**limits), dialect, 2, visibility, notes)
        )
        return catalogs[-1].database(None)

    yield database
    for catalog in catalogs:
        catalog.close()


@pytest.fixture
def database(shop, connect):
    return connect(shop)


@pytest.fixture
def shop_ddl(tmp_path):
    (tmp_path / "shop.sql").write_text(DDL[: DDL.index("INSERT INTO numbers")])
    return tmp_path / "shop.sql"


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sql_model")
    tiny_model("llama", folder, tokenizers.byte_level(), max_position_embeddings=2048)
    return str(folder)


@pytest.fixture(scope="session")
def engine(model):
    return beamkit.load(model)


@pytest.fixture(scope="session")
def bias(engine):
    """A random model never ends a query by itself. It is given a start, and a push to the end."""
    pushes = {";": 20, "</s>": 30, "(": -30}
    ids = {text: engine.info.encode(text, special_tokens=False) for text in pushes}
    return {token: pushes[text] for text, (token,) in ids.items()}


@pytest.fixture
def script(engine):
    """Solve a row, answering each search with the next list of texts. Gives searches, outcome."""

    def run(db, *rounds, row=None, params=None, scores=range(0, -99, -1), **settings):
        solver = TextToSql(Location(db), **settings).solver(engine.info, params or BeamParams())
        solving, searches, results = solver.solve(row or {"text": "Who?"}), [], None
        try:
            for texts in (*rounds, None):
                while isinstance(asked := solving.send(results), Future):
                    wait([asked])
                searches += asked
                found = [
                    Hypothesis(t, n, n, [], [], "stop") for t, n in zip(texts, scores, strict=False)
                ]
                results = [Result(0, found, None if found else "No output satisfies it.")]
        except StopIteration as stop:
            return searches, stop.value
        finally:
            solver.close()

    return run
