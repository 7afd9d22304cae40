#!/usr/bin/env python3
"""Measures the peak anonymous memory of statements over ten times their memory limit, and checks their answers.

It needs Linux, whose /proc it reads every millisecond, and the program's path in FURL.
"""

import argparse
import math
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

MEGABYTE = 1 << 20
LINE_BYTES = 224
LARGE_BYTES = 1_000_000
COMMITS = 8
ENVIRONMENT = {**os.environ, "FURL_TOKEN": os.urandom(16).hex()}


@dataclass
class Case:
    name: str
    sql: str
    # The one value of the result, or for a listing its number of rows. None if the statement must fail.
    expected: int | None
    is_listing: bool = False


@dataclass
class Run:
    seconds: float
    # Of the program that was asked, and then of each worker.
    peaks: list[int]
    output: Path
    error: str


def cases(lines: int, numbers: int, large: int) -> list[Case]:
    groups = "SELECT count(*) FROM (SELECT count(*) AS n FROM {} GROUP BY {}) WHERE n = 1"
    repeated = "SELECT a.different, b.id FROM (SELECT id, different FROM large WHERE id = 0) a {} large b {}"
    # The arrays of so many rows have as many bytes in all as the large values.
    items = math.isqrt(large * LARGE_BYTES // 4)
    running = f"SELECT array_agg(id) OVER (ORDER BY id) AS a FROM lines WHERE id < {items}"
    whole = "SELECT string_agg(line, '') OVER () AS a FROM lines WHERE id < 20000"
    return [
        Case("Sort strings", "SELECT line, id FROM lines ORDER BY line", lines, is_listing=True),
        Case("Sort by an expression", "SELECT line, id FROM lines ORDER BY reverse(line)", lines, is_listing=True),
        Case("Sort numbers", "SELECT a, b FROM numbers ORDER BY a", numbers, is_listing=True),
        Case("Group by strings", groups.format("lines", "line"), lines),
        Case("Group by an expression", groups.format("lines", "upper(line)"), lines),
        Case("Group by numbers", groups.format("numbers", "a"), numbers),
        Case("Count distinct strings", "SELECT count(DISTINCT line) FROM lines", lines),
        Case("Count a distinct expression", "SELECT count(DISTINCT upper(line)) FROM lines", lines),
        Case("Count two distinct columns", "SELECT count(DISTINCT line) + count(DISTINCT id) FROM lines", 2 * lines),
        Case("List strings", "SELECT * FROM lines", lines, is_listing=True),
        Case("Longest of 1 MB values", "SELECT max(length(different)) FROM large", LARGE_BYTES),
        Case("List repeated 1 MB values", "SELECT repeated FROM large WHERE id % 9 < id", large - 9, is_listing=True),
        Case("Sort 1 MB values", "SELECT different FROM large ORDER BY id % 7, id", large, is_listing=True),
        Case("Cross join with a 1 MB value", repeated.format("CROSS JOIN", ""), large, is_listing=True),
        Case("Join with a 1 MB value", repeated.format("JOIN", "ON a.id = b.id * 0"), large, is_listing=True),
        Case("Running array", f"SELECT max(cardinality(a)) FROM ({running})", items),
        Case("Length of a repeat", f"SELECT max(length(repeat(line, 4000))) FROM lines WHERE id < {large}", 896_000),
        Case("Window of long texts, which fails", f"SELECT max(length(a)) FROM ({whole})", None),
        Case("Join, which fails", "SELECT max(a.line || b.line) FROM lines a JOIN lines b USING (id)", None),
        Case("Window, which fails", "SELECT line, count(*) OVER () FROM lines", None),
    ]


def furl(*args: str | Path) -> list[str | Path]:
    return [os.environ["FURL"], *args]


def load(databases: list[Path], sql: str, lines: int, numbers: int, large: int) -> None:
    """Deals the rows of each table that `sql` reads among `databases`, unless they are there."""
    line = f"repeat(md5(value::TEXT), {LINE_BYTES // 32})"
    different = f"repeat(md5(value::TEXT), {LARGE_BYTES // 32})"
    repeated = f"repeat((value % 2)::TEXT, {LARGE_BYTES})"
    tables = [
        ("lines", "id BIGINT, line TEXT", f"value, {line}", lines),
        ("numbers", "a BIGINT, b BIGINT", "value * 2654435761 % 4294967311, value", numbers),
        ("large", "id BIGINT, different TEXT, repeated TEXT", f"value, {different}, {repeated}", large),
    ]
    for shard, database in enumerate(databases):
        for name, columns, values, rows in tables:
            loaded = database.with_name(f"{database.name}-has-{name}")
            if loaded.exists() or name not in re.findall(r"\w+", sql):
                continue
            script = [f"CREATE TABLE {name} (ts TIMESTAMP, {columns}) WITH (time = 'ts')"]
            for commit in range(shard, COMMITS, len(databases)):
                series = f"generate_series({rows * commit // COMMITS}, {rows * (commit + 1) // COMMITS - 1})"
                script.append(f"INSERT INTO {name} SELECT now(), {values} FROM {series}")
            subprocess.run(furl("sql", database, ";".join(script)), check=True)
            loaded.touch()


def anonymous_bytes(process: int) -> int:
    for line in Path(f"/proc/{process}/status").read_text().splitlines():
        if line.startswith("RssAnon:"):
            return int(line.split()[1]) * 1024
    return 0


@contextmanager
def worker(database: Path, limit: int) -> Iterator[tuple[int, str]]:
    """Its process id and its address."""
    command = furl("worker", database, "--listen", "127.0.0.1:0", "--memory-limit", f"{limit}MB")
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=ENVIRONMENT) as process:
        assert process.stderr
        try:
            yield process.pid, process.stderr.readline().split()[-1]
        finally:
            process.kill()


def run(databases: list[Path], sql: str, limit: int, output: Path) -> Run:
    with ExitStack() as stack:
        workers = [stack.enter_context(worker(database, limit)) for database in databases if len(databases) > 1]
        where = ["--workers", ",".join(address for _, address in workers)] if workers else [str(databases[0])]
        command = furl("sql", *where, "--memory-limit", f"{limit}MB", "--format", "csv", sql)
        out = stack.enter_context(output.open("wb"))
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=out, stderr=subprocess.PIPE, text=True, env=ENVIRONMENT)
        watched = [process.pid, *(pid for pid, _ in workers)]
        peaks = [0] * len(watched)
        while process.poll() is None:
            peaks = [max(peak, anonymous_bytes(pid)) for peak, pid in zip(peaks, watched, strict=True)]
            time.sleep(0.001)
        return Run(time.perf_counter() - start, peaks, output, process.communicate()[1])


def is_right(case: Case, outcome: Run) -> bool:
    if case.expected is None:
        return "memory limit" in outcome.error
    if outcome.error:
        return False
    if not case.is_listing:
        return int(outcome.output.read_text().split()[-1]) == case.expected
    with outcome.output.open("rb") as file:
        return sum(chunk.count(b"\n") for chunk in iter(lambda: file.read(MEGABYTE), b"")) == case.expected + 1


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--limit", type=int, default=300, help="in MB")
    parser.add_argument("--times", type=int, default=10, help="the size of each table, in limits")
    parser.add_argument("--workers", type=int, default=0, help="ask this many, each with tables of that size")
    parser.add_argument("--folder", type=Path, help="keep the databases here, and use them if they are there")
    parser.add_argument("--only", nargs="+", default=[""], help="the cases whose names have one of these")
    args = parser.parse_args()
    shards = max(args.workers, 1)
    size = args.times * args.limit * MEGABYTE * shards
    counts = (size // LINE_BYTES, size // 16, size // LARGE_BYTES)
    with tempfile.TemporaryDirectory() as temporary:
        folder = args.folder or Path(temporary)
        databases = [folder / f"{args.limit}x{args.times}-{shard}-of-{shards}" for shard in range(shards)]
        print("| Statement | Seconds | Peak, MB | Of the limit |\n|---|--:|--:|--:|")
        for case in cases(*counts):
            if any(word in case.name for word in args.only):
                load(databases, case.sql, *counts)
                outcome = run(databases, case.sql, args.limit, Path(temporary) / "output")
                peaks = [peak / MEGABYTE for peak in outcome.peaks]
                shown = ", ".join(f"{peak:.0f}" for peak in peaks)
                verdict = "" if is_right(case, outcome) else f" WRONG {outcome.error.strip()}"
                share = max(peaks) / args.limit
                print(f"| {case.name} | {outcome.seconds:.1f} | {shown} | {share:.0%} |{verdict}", flush=True)


if __name__ == "__main__":
    main()
