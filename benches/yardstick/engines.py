"""The engines under comparison, each behind the same few methods."""

import csv
import io
import json
import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
from answers import Rows

THREADS = os.cpu_count()
COMMITS, ROWS_PER_COMMIT = 200, 10_000

# A table of a workload's TOML file. The whole file also has its own `path`, and that of its `parquet` file.
Toml = dict[str, Any]


def statements(script: str) -> list[str]:
    return [s for s in script.split(";") if s.strip()]


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def folder_bytes(folder: str) -> int:
    return sum(f.stat().st_size for f in Path(folder).rglob("*") if f.is_file())


def median_latency(run: Callable[[], object]) -> float:
    """Median of at least five warm runs, and of as many as fit in half a second."""
    run()
    times: list[float] = []
    while len(times) < 5 or sum(times) < 0.5:
        times.append(seconds(run))
    return sorted(times)[len(times) // 2]


class Peer:
    """An engine that is given small commits from Python."""

    def append(self, batch: pa.Table) -> None:
        raise NotImplementedError

    def commit_seconds(self, parquet: Path) -> float:
        """The mean time of small durable commits of Arrow batches, as a service makes them."""
        source = pq.ParquetFile(parquet).iter_batches(ROWS_PER_COMMIT)
        batches = [pa.Table.from_batches([batch]) for batch, _ in zip(source, range(COMMITS), strict=False)]
        return seconds(lambda: [self.append(batch) for batch in batches]) / len(batches)


class ClickHouse(Peer):
    """MergeTree with materialized views into AggregatingMergeTree, every insert synced, default codec."""

    name = "clickhouse"
    codecs: ClassVar[dict[str, str]] = {"codec": "", "int_codec": "", "time_codec": ""}

    def __init__(self, workload: Toml, folder: str) -> None:
        from chdb import session

        self.workload = workload
        self.db = session.Session(str(folder))
        self.db.query("CREATE DATABASE bench; USE bench")
        # The condition cache remembers which granules a repeated filter matched: a result cache in effect.
        self.db.query(
            f"SET max_threads = {THREADS}, max_insert_threads = {THREADS}, "
            "use_query_condition_cache = 0, async_insert = 0, session_timezone = 'UTC'"
        )
        durable = "SETTINGS fsync_after_insert = 1, fsync_part_directory = 1"
        for statement in statements(workload["setup"]["clickhouse"].format(durable=durable, **self.codecs)):
            self.db.query(statement)

    def load(self, parquet: Path) -> None:
        self.db.query(f"INSERT INTO {self.workload['table']} SELECT * FROM file('{parquet}')")

    def append(self, batch: pa.Table) -> None:
        self.db.query(f"INSERT INTO {self.workload['table']} SELECT * FROM Python(batch)")

    def compact(self) -> None:
        for table in [self.workload["table"], *self.workload["setup"]["rollups"]]:
            self.db.query(f"OPTIMIZE TABLE {table} FINAL")

    def size(self) -> int:
        sql = "SELECT sum(bytes_on_disk) FROM system.parts WHERE active AND database = 'bench'"
        return int(str(self.db.query(sql, "CSV")))

    def rows(self, query: Toml) -> Rows:
        return list(csv.reader(io.StringIO(str(self.db.query(query.get("clickhouse", query["sql"]), "CSV")))))

    def latency(self, query: Toml) -> float:
        return median_latency(lambda: self.db.query(query.get("clickhouse", query["sql"]), "Native"))

    def close(self) -> None:
        self.db.close()


class ClickHouseZstd(ClickHouse):
    """The same with the codecs that users choose to save space."""

    name = "clickhouse-zstd"
    codecs: ClassVar[dict[str, str]] = {
        "codec": "CODEC(ZSTD)",
        "int_codec": "CODEC(T64, ZSTD)",
        "time_codec": "CODEC(Delta, ZSTD)",
    }


class DuckDB(Peer):
    """A raw table and a summary table kept by hand, in one transaction."""

    name = "duckdb"

    def __init__(self, workload: Toml, folder: str) -> None:
        self.workload, self.folder = workload, folder
        self.db = duckdb.connect(str(Path(folder) / "db.duckdb"), config={"threads": THREADS})
        self.db.execute("SET enable_progress_bar = false")
        self.db.execute(workload["setup"]["duckdb"])

    def typed(self, source: str) -> str:
        """The rows of `source` in the types of the table, where a cast does not give those."""
        return f"(SELECT {self.workload['setup'].get('duckdb_columns', '*')} FROM {source})"

    def insert(self, source: str, summarized: str) -> None:
        summarize = self.workload["setup"]["duckdb_summarize"].format(source=summarized)
        self.db.execute(f"BEGIN; INSERT INTO {self.workload['table']} FROM {source}; {summarize}; COMMIT")

    def load(self, parquet: Path) -> None:
        self.insert(self.typed(f"'{parquet}'"), self.workload["table"])

    def append(self, batch: pa.Table) -> None:
        self.db.register("batch", batch)
        self.insert(self.typed("batch"), self.typed("batch"))

    def compact(self) -> None:
        self.db.execute("CHECKPOINT")

    def size(self) -> int:
        return folder_bytes(self.folder)

    def rows(self, query: Toml) -> Rows:
        return self.db.execute(query.get("duckdb", query["sql"])).fetchall()

    def latency(self, query: Toml) -> float:
        return median_latency(lambda: self.db.sql(query.get("duckdb", query["sql"])).to_arrow_table())

    def close(self) -> None:
        self.db.close()


class Furl:
    """The `furl` program named by $FURL, timed from outside the process."""

    name = "furl"

    def __init__(self, workload: Toml, folder: str) -> None:
        self.workload, self.folder = workload, str(folder)
        self.sql(workload["setup"]["furl"])

    def furl(self, *args: str, script: str | None = None, stdout: int = subprocess.PIPE) -> str:
        done = subprocess.run(
            [os.environ["FURL"], *args], input=script, stdout=stdout, stderr=subprocess.PIPE, text=True, check=False
        )
        if done.returncode:
            raise RuntimeError(f"furl {' '.join(args)}: {done.stderr.strip()}")
        return done.stdout

    def sql(self, script: str) -> str:
        return self.furl("sql", self.folder, "--format", "csv", script=script + ";\n")

    def load(self, parquet: Path) -> None:
        self.furl("ingest", self.folder, self.workload["table"], str(parquet))

    def compact(self) -> None:
        self.sql(f"OPTIMIZE TABLE {self.workload['table']}")

    def size(self) -> int:
        return folder_bytes(self.folder)

    def rows(self, query: Toml) -> Rows:
        return list(csv.reader(io.StringIO(self.sql(query["sql"]))))[1:]

    def latency(self, query: Toml) -> float:
        """Time per statement of a script that repeats the query, less the time of a script that runs it once."""

        def script(repeats: int) -> float:
            def run() -> None:
                self.furl(
                    "sql",
                    self.folder,
                    "--format",
                    "arrow",
                    script=f"{query['sql']};\n" * repeats,
                    stdout=subprocess.DEVNULL,
                )

            return min(seconds(run) for _ in range(3))

        once = script(1)
        repeats = max(5, min(500, int(2 / once)))
        many = script(repeats + 1)
        return (many - once) / repeats if many > once else many / (repeats + 1)

    def close(self) -> None:
        pass


class RustApi:
    """A Rust library, in a benchmark program that times queries and commits itself."""

    name: ClassVar[str]

    def __init__(self, workload: Toml, folder: str) -> None:
        self.folder, self.peak_bytes = folder, 0
        command = [os.environ[PROGRAMS[self.name]], workload["path"], workload["parquet"], folder]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.ask("ready")

    def ask(self, command: str) -> Any:
        assert self.process.stdin and self.process.stdout
        print(command, file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def load(self, parquet: Path) -> None:
        self.peak_bytes = self.ask("load")

    def commit_seconds(self, parquet: Path) -> float:
        return float(self.ask(f"commits {COMMITS} {ROWS_PER_COMMIT}"))

    def compact(self) -> None:
        self.peak_bytes = max(self.peak_bytes, self.ask("compact"))

    def size(self) -> int:
        return folder_bytes(self.folder)

    def rows(self, query: Toml) -> Rows | None:
        """None if the library cannot express the query."""
        rows: Rows | None = self.ask(f"rows {query['name']}")
        return rows

    def latency(self, query: Toml) -> float:
        return float(self.ask(f"latency {query['name']}"))

    def close(self) -> None:
        self.process.communicate()


class FurlApi(RustApi):
    """furl's Rust API, in the program named by $FURL_API."""

    name = "furl-api"


class Tantivy(RustApi):
    """tantivy, in the program named by $TANTIVY. It has no SQL, so it is a peer of the Rust API only."""

    name = "tantivy"


Engine = ClickHouse | DuckDB | Furl | RustApi
ENGINES: dict[str, type[Engine]] = {
    kind.name: kind for kind in (ClickHouse, ClickHouseZstd, DuckDB, Tantivy, FurlApi, Furl)
}
# The variable that names the program of each of furl's interfaces.
OURS = {FurlApi.name: "FURL_API", Furl.name: "FURL"}
PROGRAMS = OURS | {Tantivy.name: "TANTIVY"}
