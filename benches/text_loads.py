#!/usr/bin/env python3
"""Times loads of CSV and JSON lines into furl and into DuckDB, checks that they agree, and prints the ratio."""

import argparse
import csv
import io
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import duckdb

COLUMNS = "ts TIMESTAMP NOT NULL, clientip VARCHAR, country VARCHAR, url VARCHAR, status BIGINT, seconds DOUBLE"
REQUESTS = """
SELECT TIMESTAMP '2026-05-01' + to_milliseconds(i * 130) AS ts,
       concat_ws('.', 1 + h % 200, (h >> 8) % 256, (h >> 16) % 256, (h >> 24) % 256) AS clientip,
       'c' || (h >> 32) % 120 AS country,
       '/news/item-' || floor(pow(50000, hash(i, 2) % 1000000 / 1000000))::BIGINT || '.html' AS url,
       [200, 200, 200, 304, 404][1 + (hash(i, 3) % 5)::INT] AS status,
       hash(i, 4) % 5000 / 1000 AS seconds
FROM (SELECT i, hash(i // 10 + (hash(i, 1) % 3000)::BIGINT) AS h FROM range({rows}) t(i))
"""
CHECK = (
    "SELECT count(*), sum(status), count(DISTINCT url), count(DISTINCT ts), sum(round(seconds * 1000)::BIGINT) FROM t"
)

# Loads a file into a new database in a folder, into a declared table or an inferred one.
# Returns the seconds that took, and the answer to CHECK.
Load = Callable[[Path, Path, bool], tuple[float, list[int]]]


def furl(*args: str | Path) -> str:
    return subprocess.run([os.environ["FURL"], *args], check=True, capture_output=True, text=True).stdout


def load_furl(file: Path, folder: Path, declared: bool) -> tuple[float, list[int]]:
    if declared:
        furl("sql", folder, f"CREATE TABLE t ({COLUMNS}) WITH (time = 'ts')")
    start = time.perf_counter()
    furl("ingest", folder, "t", file)
    elapsed = time.perf_counter() - start
    _, answer = csv.reader(io.StringIO(furl("sql", folder, "--format", "csv", CHECK)))
    return elapsed, [int(cell) for cell in answer]


def load_duckdb(file: Path, folder: Path, declared: bool) -> tuple[float, list[int]]:
    with duckdb.connect(folder / "db.duckdb") as db:
        db.execute("SET enable_progress_bar = false")
        if declared:
            db.execute(f"CREATE TABLE t ({COLUMNS})")
        reader = "read_csv" if ".csv" in file.suffixes else "read_json"
        start = time.perf_counter()
        db.execute(f"{'INSERT INTO t' if declared else 'CREATE TABLE t AS'} FROM {reader}(?)", [str(file)])
        elapsed = time.perf_counter() - start
        return elapsed, list(db.execute(CHECK).fetchall()[0])


def best(load: Load, file: Path, declared: bool, runs: int) -> tuple[float, list[int]]:
    def once() -> tuple[float, list[int]]:
        with tempfile.TemporaryDirectory() as folder:
            return load(file, Path(folder), declared)

    return min(once() for _ in range(runs))


def main() -> None:
    parser = argparse.ArgumentParser(description=f"{__doc__} $FURL names the program.")
    parser.add_argument("--rows", type=int, default=3_000_000)
    parser.add_argument("--runs", type=int, default=3, help="the fastest counts")
    parser.add_argument(
        "--formats", nargs="+", default=["csv", "jsonl"], choices=["csv", "jsonl", "csv.gz", "jsonl.gz"]
    )
    args = parser.parse_args()

    duckdb.execute("SET enable_progress_bar = false")
    print(f"{'file':10}{'table':10}{'MB':>6}{'furl s':>9}{'DuckDB s':>10}{'DuckDB / furl':>15}")
    for suffix in args.formats:
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder) / f"requests.{suffix}"
            quoted = str(file).replace("'", "''")
            duckdb.execute(f"COPY ({REQUESTS.format(rows=args.rows)}) TO '{quoted}'")
            for declared in (True, False):
                ours, got = best(load_furl, file, declared, args.runs)
                theirs, want = best(load_duckdb, file, declared, args.runs)
                if got != want:
                    raise SystemExit(f"furl read {file.name} as {got}, and DuckDB as {want}")
                table, size = "declared" if declared else "inferred", file.stat().st_size / 1e6
                print(f"{suffix:10}{table:10}{size:6.0f}{ours:9.2f}{theirs:10.2f}{theirs / ours:14.2f}x")


if __name__ == "__main__":
    main()
