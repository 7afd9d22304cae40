#!/usr/bin/env python3
"""Runs one workload on one furl database, and then on its rows dealt out to workers on loopback.

Every answer is checked against DuckDB's. $FURL names the program.
"""

import argparse
import os
import re
import resource
import secrets
import subprocess
import tempfile
import tomllib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import duckdb
from answers import Rows, difference
from compare import dataset, label, right_answers
from engines import Furl, Toml, seconds

# Beside a workload's own queries, those that show what only a cluster pays for.
FLOOR = {"name": "count", "kind": "floor", "sql": "SELECT count(*) FROM {table}"}
SHUFFLES = {
    "readings": "SELECT device, date_trunc('hour', ts), sum(humidity) FROM readings GROUP BY 1, 2 "
    "ORDER BY 3 DESC, 1, 2 LIMIT 10",
    "requests": "SELECT clientip, count(*) FROM requests GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10",
}


class Coordinator(Furl):
    """`furl sql --workers`."""

    def __init__(self, addresses: list[str]) -> None:
        self.folder = f"--workers={','.join(addresses)}"

    def bytes_sent(self, query: Toml) -> float:
        """The mean over the workers."""
        sent = [int(count) for count in re.findall(r"bytes_sent=(\d+)", self.sql(f"EXPLAIN ANALYZE {query['sql']}"))]
        return sum(sent) / len(sent)


def loaded(workload: Toml, parquet: Path, folder: Path) -> Furl:
    database = Furl(workload, str(folder))
    database.load(parquet)
    database.compact()
    return database


def shards(workload: Toml, parquet: Path, count: int, key: str, folder: Path) -> Iterator[Furl]:
    for shard in range(count):
        part = folder / "part.parquet"
        rows = duckdb.read_parquet(str(parquet), file_row_number=True).filter(f"hash({key}) % {count} = {shard}")
        rows.project("* EXCLUDE file_row_number").write_parquet(str(part))
        yield loaded(workload, part, folder / f"{shard}-of-{count}")


@contextmanager
def worker(database: Furl) -> Iterator[str]:
    """Serves a database, and gives its address."""
    command = [os.environ["FURL"], "worker", database.folder, "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr
            line = process.stderr.readline()
            if not line.startswith("serving"):
                raise SystemExit(line)
            yield line.split()[-1]
        finally:
            process.kill()


def cost(engine: Furl, query: Toml) -> tuple[float, float]:
    """The time and the `furl sql` process's CPU time for one more run of a query in a script, in milliseconds."""

    def cpu() -> float:
        # Workers are not counted until they have ended.
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    def script(repeats: int) -> tuple[float, float]:
        text, before = f"{query['sql']};\n" * repeats, cpu()
        arguments = ["sql", engine.folder, "--format", "arrow"]
        return seconds(lambda: engine.furl(*arguments, script=text, stdout=subprocess.DEVNULL)), cpu() - before

    once = min(script(1) for _ in range(3))
    repeats = max(2, int(0.8 / once[0]))
    many = min(script(repeats + 1) for _ in range(3))
    return (many[0] - once[0]) / repeats * 1e3, (many[1] - once[1]) / repeats * 1e3


def measure(name: str, engine: Furl, parts: list[Furl], workload: Toml, answers: dict[str, Rows]) -> None:
    """`parts` are the workers' databases. Their times without a cluster, one after another, are what no cluster on
    one machine can beat."""
    print(f"\n{name:30}{'rows':>8}{'ms':>10}{'own CPU ms':>12}{'bytes a worker':>16}{'shards ms':>12}")
    for query in workload["query"]:
        answer = answers[label(query)]
        if wrong := difference(engine.rows(query), answer, query.get("approximate", False)):
            raise SystemExit(f"{name}: wrong on {query['name']}: {wrong}")
        time, cpu = cost(engine, query)
        sent = ""
        if isinstance(engine, Coordinator):
            sent = f"{engine.bytes_sent(query):16.0f}{sum(cost(part, query)[0] for part in parts):12.2f}"
        print(f"{query['kind'] + ': ' + query['name']:30}{len(answer):8}{time:10.2f}{cpu:12.2f}{sent}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", type=Path, help="a workload's TOML file")
    parser.add_argument("--rows", type=int, help="default: the workload's own")
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 2, 4])
    parser.add_argument(
        "--shard-by",
        default="file_row_number",
        help="a column; by default rows are dealt at random, so that every worker has every group",
    )
    args = parser.parse_args()

    workload = tomllib.loads(args.workload.read_text())
    workload["query"].insert(0, FLOOR | {"sql": FLOOR["sql"].format(table=workload["table"])})
    if shuffle := SHUFFLES.get(workload["table"]):
        workload["query"].append({"name": "many_groups", "kind": "shuffle", "sql": shuffle})
    parquet = dataset(workload, args.rows or workload["rows"], seed=1)
    answers = right_answers(workload, parquet)
    os.environ["FURL_TOKEN"] = secrets.token_hex()
    with tempfile.TemporaryDirectory() as folder:
        whole = loaded(workload, parquet, Path(folder) / "whole")
        measure("one database", whole, [], workload, answers)
        for count in args.workers:
            databases = [whole] if count == 1 else list(shards(workload, parquet, count, args.shard_by, Path(folder)))
            with ExitStack() as running:
                addresses = [running.enter_context(worker(database)) for database in databases]
                measure(f"workers: {count}", Coordinator(addresses), databases, workload, answers)


if __name__ == "__main__":
    main()
