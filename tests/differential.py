#!/usr/bin/env python3
"""Checks the `furl` program named by $FURL against DuckDB, on seeded random queries over real data.

Each query runs with pushdown on and off. The tables have views and indexes, and their last rows are loaded after they
were compacted, so that answers come from rollups and raw rows together.
"""

import argparse
import json
import math
import os
import random
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path

import duckdb

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
ZONES = ["Asia/Shanghai", "Asia/Kathmandu", "America/New_York", "Australia/Lord_Howe"]

Cell = bool | int | float | str | datetime | None
Row = tuple[Cell, ...]


@dataclass
class Table:
    """A table in both engines. Its columns are the time `ts` and those listed here."""

    name: str
    source: str
    """DuckDB's query for its rows."""
    definitions: str
    """furl's statements, after CREATE TABLE."""
    strings: list[str]
    integers: list[str]
    floats: list[str]
    dimensions: list[str]
    """The columns that its views keep apart, the first of which it is sorted by."""
    units: list[str]
    samples: dict[str, list[Cell]] = field(default_factory=dict)


TABLES = [
    Table(
        name="air",
        source=f"""
            SELECT make_timestamp(year, month, day, hour, 0, 0) AS ts, station, wd, CO::BIGINT AS co,
                   "PM2.5"::DOUBLE AS pm, TEMP::DOUBLE AS celsius
            FROM read_csv('{DATA}/beijing/*.csv.gz', nullstr = 'NA', types = {{'CO': 'DOUBLE', 'PM2.5': 'DOUBLE'}})""",
        definitions="""
            CREATE SKIPPING INDEX ON air (co VALUE_SET, wd INVERTED, pm MIN_MAX);
            CREATE MATERIALIZED VIEW daily AS
              SELECT station, date_trunc('day', ts), count(*), avg(co), max(co), avg(pm), min(pm), max(pm),
                     stddev(celsius), last(celsius, ts) FROM air GROUP BY 1, 2;
            CREATE MATERIALIZED VIEW winds AS
              SELECT station, wd, date_trunc('month', ts, 'Asia/Shanghai'), count(*), avg(co), min(celsius)
              FROM air GROUP BY 1, 2, 3""",
        strings=["station", "wd"],
        integers=["co"],
        floats=["pm", "celsius"],
        dimensions=["station", "wd"],
        units=["week", "month", "quarter", "year"],
    ),
    Table(
        name="web",
        source=f"""
            SELECT make_timestamp(time * 1000000) AS ts, host, method, url, response, bytes
            FROM read_csv('{DATA}/weblogs/nasa_19950801.tsv.gz', delim = '\t', quote = '')""",
        definitions="""
            CREATE SKIPPING INDEX ON web (host BLOOM_FILTER);
            CREATE INDEX by_url ON web (url) INCLUDE (bytes, host);
            CREATE MATERIALIZED VIEW minutely AS
              SELECT response, method, date_trunc('minute', ts), count(*), avg(bytes), min(bytes), max(bytes)
              FROM web GROUP BY 1, 2, 3""",
        strings=["host", "method", "url"],
        integers=["response", "bytes"],
        floats=[],
        dimensions=["response", "method"],
        units=["minute", "hour", "day"],
    ),
]


def literal(value: Cell) -> str:
    """A value as both engines spell it."""
    if isinstance(value, datetime):
        return f"TIMESTAMP '{value}'"
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    return "NULL" if value is None else repr(value)


class Generator:
    """Makes queries. Text between « and | is for furl alone, and from there to » for DuckDB."""

    def __init__(self, table: Table, rng: random.Random) -> None:
        self.table, self.rng = table, rng
        self.numbers = table.integers + table.floats
        self.columns = table.strings + self.numbers

    def value(self, column: str) -> str:
        value = self.rng.choice(self.table.samples[column])
        if isinstance(value, datetime):
            value = self.rng.choice([value, value.replace(minute=0, second=0), value + timedelta(seconds=90.5)])
        elif isinstance(value, int) and self.rng.random() < 0.2:
            value += 0.5
        return literal(value)

    def test(self, column: str) -> str:
        pick = self.rng.choice
        negation, values = pick(["", "", "NOT "]), [self.value(column) for _ in range(5)]
        tests = [
            f"{column} {pick(['<', '<=', '>', '>='])} {values[0]}",
            f"{column} {negation}BETWEEN {values[0]} AND {values[1]}",
        ]
        if column == "ts":
            return pick([*tests, f"{self.bucket()} {pick(['<=', '>'])} {values[0]}"])
        tests += [
            f"{column} {pick(['=', '<>', 'IS DISTINCT FROM'])} {values[0]}",
            f"{column} {negation}IN ({', '.join(values + pick([[], [], [], ['NULL']]))})",
            f"{column} IS {negation}NULL",
        ]
        text = str(pick(self.table.samples[column]))
        if column in self.table.strings:
            pattern = literal(pick([f"{text[:3]}%", f"%{text[-3:]}", f"_{text[1:4]}%"]))
            tests += [f"{column} {negation}{pick(['LIKE', 'ILIKE'])} {pattern}", f"length({column}) > {len(text)}"]
        return pick(tests)

    def condition(self, columns: list[str], depth: int = 2) -> str:
        if depth == 0 or self.rng.random() < 0.45:
            return self.test(self.rng.choice(["ts", *columns]))
        left, right = (self.condition(columns, depth - 1) for _ in range(2))
        shapes = ["({} AND {})", "({} AND {})", "({} OR {})", "NOT ({} AND {})", "(({} OR {}) IS NOT TRUE)"]
        return self.rng.choice(shapes).format(f"({left})", f"({right})")

    def bucket(self) -> str:
        unit, zone = self.rng.choice(self.table.units), self.rng.choice(ZONES)
        if self.rng.random() < 0.6:
            return f"date_trunc('{unit}', ts)"
        theirs = f"timezone('UTC', timezone('{zone}', date_trunc('{unit}', timezone('{zone}', timezone('UTC', ts)))))"
        return f"«date_trunc('{unit}', ts, '{zone}')|{theirs}»"

    def computed(self) -> str:
        """A group that the engine cannot make itself."""
        pick, table = self.rng.choice, self.table
        part, zone = pick(["hour", "dow", "month"]), pick(ZONES)
        return pick(
            [
                f"lower({pick(table.strings)})",
                f"{pick(table.integers)} % 3",
                f"extract({part} FROM ts)",
                f"extract({part} FROM «ts AT TIME ZONE '{zone}'|timezone('{zone}', timezone('UTC', ts))»)",
                f"CASE WHEN {self.condition(table.dimensions, 0)} THEN 'in' ELSE 'out' END",
            ]
        )

    def aggregate(self) -> str:
        pick = self.rng.choice
        number, column = pick(self.numbers), pick(self.columns)
        call = pick(
            ["count(*)", f"count({column})", f"{pick(['min', 'max'])}({column})", f"{pick(['sum', 'avg'])}({number})"]
            * 3
            + [f"count(DISTINCT {column})", f"{pick(['stddev', 'var_pop'])}({number})", f"sum({number} * 2)"]
        )
        if self.rng.random() < 0.15:
            then, otherwise = pick([number, "1"]), pick(["", " ELSE 0", f" ELSE {pick(self.numbers)}"])
            call = f"{pick(['sum', 'avg', 'count', 'max'])}(CASE WHEN {self.test(column)} THEN {then}{otherwise} END)"
        if self.rng.random() < 0.08:
            ours, theirs = pick([("first", "min"), ("last", "max")])
            return f"«{ours}({column}, ts)|({theirs}({{'t': ts, 'v': {column}}}) FILTER ({column} IS NOT NULL)).v»"
        return call + (f" FILTER (WHERE {self.condition(self.columns, 0)})" if self.rng.random() < 0.12 else "")

    def query(self) -> str:
        """Its rows are in a fixed order, which never depends on a float that may be rounded."""
        rng, table = self.rng, self.table
        columns = rng.choice([table.dimensions[:1], table.dimensions, self.columns])
        rows = f"FROM {table.name}" + (f" WHERE {self.condition(columns)}" if rng.random() < 0.8 else "")
        if rng.random() < 0.15:
            keys, metrics, tail = rng.sample(["ts", *self.columns], 3), [], ""
        else:
            keys = rng.sample([self.bucket(), self.computed(), *columns], rng.randint(0, 2))
            metrics = ["count(*)"] + [self.aggregate() for _ in range(rng.randint(0, 2))]
            tail = f" GROUP BY {', '.join(str(at + 1) for at in range(len(keys)))}" if keys else ""
            tail += " HAVING count(*) > 3" if rng.random() < 0.1 else ""
        select = f"SELECT {', '.join(f'{item} AS c{at}' for at, item in enumerate(keys + metrics))} {rows}{tail}"
        order = list(range(len(keys) + bool(metrics)))
        rng.shuffle(order)
        if keys and metrics and rng.random() < 0.25:
            share = f"c{len(keys)} * 1e0 / sum(c{len(keys)}) OVER (PARTITION BY c0) AS share"
            joined = f"g JOIN (SELECT max(c{len(keys)}) AS most FROM g) AS m ON c{len(keys)} * 3 > most"
            select = f"WITH g AS ({select}) SELECT g.*, {share} FROM {joined}"
        sorts = (f"c{at} {rng.choice(['ASC', 'DESC'])} NULLS {rng.choice(['FIRST', 'LAST'])}" for at in order)
        return f"{select} ORDER BY {', '.join(sorts)} LIMIT {rng.choice([1, 20, 300])}"


def spelled(query: str, engine: int) -> str:
    """The query for furl (0) or DuckDB (1)."""
    start, *rest = query.split("«")
    return start + "".join(choices.split("|")[engine] + after for choices, after in (part.split("»") for part in rest))


def furl(*arguments: str, script: str = "") -> str:
    done = subprocess.run([os.environ["FURL"], *arguments], input=script, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"furl {' '.join(arguments)}: {done.stderr.strip()}")
    return done.stdout


def load(table: Table, peer: duckdb.DuckDBPyConnection, folder: Path, share: int) -> None:
    """Loads the same rows into both engines, and draws the values that filters use."""
    peer.execute(f"CREATE TABLE {table.name} AS FROM ({table.source}) WHERE hash(ts) % {share} = 0")
    kinds = {"VARCHAR": table.strings, "BIGINT": table.integers, "DOUBLE": table.floats}
    columns = ", ".join(f"{column} {kind}" for kind, names in kinds.items() for column in names)
    options = f"time = 'ts', order_by = '{table.dimensions[0]}'"
    database, part = str(folder / "db"), str(folder / "part.parquet")
    furl("sql", database, f"CREATE TABLE {table.name} (ts TIMESTAMP, {columns}) WITH ({options}); {table.definitions}")
    for is_late in (False, True):
        peer.execute(f"COPY (FROM {table.name} WHERE (hash(ts, 1) % 200 = 0) = {is_late}) TO '{part}'")
        furl("ingest", database, table.name, part)
        if not is_late:
            furl("sql", database, f"OPTIMIZE TABLE {table.name}")
    for column in ["ts", *table.strings, *table.integers, *table.floats]:
        values = f"SELECT {column} FROM {table.name} AS t WHERE {column} IS NOT NULL ORDER BY hash(t), 1 LIMIT 300"
        table.samples[column] = [value for (value,) in peer.execute(values).fetchall()]


def answers(folder: Path, queries: list[str], pushdown: bool) -> list[list[Row]]:
    script = "".join(f"SELECT 0 AS start; {spelled(query, 0)};\n" for query in queries)
    results: list[list[Row]] = []
    output = furl("sql", str(folder / "db"), "--format", "json", script=f"SET furl.pushdown = {pushdown}; {script}")
    for row in map(json.loads, output.splitlines()):
        if "start" in row:
            results.append([])
        else:
            results[-1].append(tuple(row.values()))
    return results


def agrees(ours: Cell, theirs: Cell) -> bool:
    if isinstance(theirs, datetime) and isinstance(ours, str):
        return datetime.fromisoformat(ours) == theirs.replace(tzinfo=UTC)
    if isinstance(theirs, float) and isinstance(ours, int | float):
        return math.isclose(ours, theirs, rel_tol=1e-9, abs_tol=1e-6)
    return ours == theirs


def difference(ours: list[Row], theirs: list[Row]) -> str | None:
    for at, (left, right) in enumerate(zip(ours, theirs, strict=False)):
        if len(left) != len(right) or not all(map(agrees, left, right)):
            return f"row {at} is {left}, and in DuckDB {right}"
    return None if len(ours) == len(theirs) else f"{len(ours)} rows, and in DuckDB {len(theirs)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--queries", type=int, default=100, help="for each table")
    parser.add_argument(
        "--all-rows", action="store_true", help="the default, for debug builds, is an eighth of Beijing"
    )
    arguments = parser.parse_args()
    peer, wrong, rows = duckdb.connect(), 0, 0
    for table in TABLES:
        with tempfile.TemporaryDirectory() as folder:
            load(table, peer, Path(folder), share=8 if table.name == "air" and not arguments.all_rows else 1)
            generator = Generator(table, random.Random(f"{table.name} {arguments.seed}"))
            queries = [generator.query() for _ in range(arguments.queries)]
            expected = [peer.execute(spelled(query, 1)).fetchall() for query in queries]
            rows += sum(map(len, expected))
            for pushdown in (True, False):
                for query, ours, theirs in zip(
                    queries, answers(Path(folder), queries, pushdown), expected, strict=True
                ):
                    if found := difference(ours, theirs):
                        wrong += 1
                        print(f"with pushdown = {pushdown}, {found}:\n  {spelled(query, 0)}")
    print(f"{len(TABLES) * arguments.queries} queries of {rows} rows, with pushdown on and off: {wrong} answers differ")
    sys.exit(1 if wrong else 0)


if __name__ == "__main__":
    main()
