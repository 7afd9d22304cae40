"""Times furl's skipping index over 1,045 log files against DuckDB on the same files.

Usage: python benches/external.py [--furl PROGRAM] [--skew S] [--keep FOLDER]

It needs the `duckdb` package. DuckDB's times are those of a query on a connection that is already open and has run it
before. furl's are those of one more statement in a script, and those of a whole process from its start to its exit.
All files are in the page cache.
"""

import argparse
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import duckdb

FILES = 1045
MOST_ADDRESSES = 180_000
ROWS_PER_ADDRESS = 3
NEEDLES = 40
REPEATS = 10
COLUMNS = "{ts: 'TIMESTAMP', clientip: 'VARCHAR', request: 'VARCHAR', status: 'BIGINT', size: 'BIGINT'}"
# An odd multiplier maps numbers to addresses one to one.
ADDRESS = """
CREATE MACRO dotted(a) AS concat_ws('.', a >> 24, a >> 16 & 255, a >> 8 & 255, a & 255);
CREATE MACRO address(n) AS dotted(n::BIGINT * 2654435761 % 4294967296)
"""


@dataclass(frozen=True)
class Format:
    extension: str
    stored_as: str
    copy_options: str
    reader: str
    goal: int


FORMATS = [
    Format("json.gz", "JSON", "FORMAT json", f"read_json('PATHS', columns = {COLUMNS}, format = 'nd')", 20),
    Format(
        "csv", "CSV", "FORMAT csv", f"read_csv('PATHS', columns = {COLUMNS}, header = true, auto_detect = false)", 20
    ),
    # DuckDB gives a column a bloom filter only if it has a dictionary.
    Format("parquet", "PARQUET", "FORMAT parquet, DICTIONARY_SIZE_LIMIT 1000000", "read_parquet('PATHS')", 2),
]


def address_counts(skew: float) -> list[int]:
    """Zipf's law, tapered so that the last file has one address."""
    return [max(1, round(MOST_ADDRESSES * (1 - n / (FILES - 1)) / (n + 1) ** skew)) for n in range(FILES)]


def generate(duck: duckdb.DuckDBPyConnection, folder: Path, counts: list[int]) -> None:
    """No address is in two files, and each is in ROWS_PER_ADDRESS rows that are far apart."""
    first = 0
    for number, count in enumerate(counts):
        duck.execute(f"""
            CREATE OR REPLACE TABLE rows AS
            SELECT TIMESTAMP '2022-01-01' + to_days({number}) + to_milliseconds(i * 100) AS ts,
                   address({first} + i % {count}) AS clientip, 'GET /page/' || hash(i) % 5000 AS request,
                   if(hash(i) % 50 = 0, 404, 200) AS status, (hash(i, 1) % 40000)::BIGINT AS size
            FROM range({count * ROWS_PER_ADDRESS}) r(i)""")
        for form in FORMATS:
            path = folder / form.extension / f"{number:04}.{form.extension}"
            path.parent.mkdir(parents=True, exist_ok=True)
            duck.execute(f"COPY rows TO {literal(path)} ({form.copy_options})")
        first += count


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def seconds(run: Callable[[], object]) -> float:
    start = time.perf_counter()
    run()
    return time.perf_counter() - start


@dataclass(frozen=True)
class Furl:
    program: str
    database: Path

    def sql(self, script: str) -> str:
        command = [self.program, "sql", str(self.database), "--format", "csv", script]
        done = subprocess.run(command, check=False, capture_output=True, text=True)
        if done.returncode:
            raise SystemExit(done.stderr)
        return done.stdout

    def stored_bytes(self) -> int:
        return sum(path.stat().st_size for path in self.database.rglob("*") if path.is_file())


def needle(table: str, address: str) -> str:
    return f"SELECT ts, request FROM {table} WHERE clientip = '{address}'"


def measure(duck: duckdb.DuckDBPyConnection, furl: Furl, folder: Path, form: Format, keys: int) -> list[str]:
    files = folder / form.extension
    source = form.reader.replace("'PATHS'", literal(files / "*"))
    addresses = [
        row[0] for row in duck.execute(f"SELECT address(i * {keys // NEEDLES}) FROM range({NEEDLES}) r(i)").fetchall()
    ]
    scans, builds = [], []
    for _ in range(5):
        shutil.rmtree(furl.database, ignore_errors=True)
        furl.sql(f"""CREATE EXTERNAL TABLE logs STORED AS {form.stored_as} LOCATION {literal(files)};
                     CREATE SKIPPING INDEX ON logs (clientip BLOOM_FILTER(0.01))""")
        scans.append(seconds(lambda: furl.sql("SELECT max(clientip) FROM logs")))
        builds.append(seconds(lambda: furl.sql("REFRESH SKIPPING INDEX ON logs")))
    scan, build = statistics.median(scans), statistics.median(builds)

    plans = furl.sql(";".join(f"EXPLAIN ANALYZE {needle('logs', address)}" for address in addresses))
    opened = [int(count) - 1 for count in re.findall(r"files_read=(\d+)", plans)]
    assert len(opened) == NEEDLES and min(opened) >= 0
    ours = statistics.median(seconds(lambda a=address: furl.sql(needle("logs", a))) for address in addresses)

    def one_more(address: str) -> float:
        once, often = (seconds(lambda n=n: furl.sql(f"{needle('logs', address)};" * n)) for n in (1, 1 + REPEATS))
        return (often - once) / REPEATS

    statement = statistics.median(one_more(address) for address in addresses)

    times = []
    for address in addresses[:: NEEDLES // 5]:
        start = time.perf_counter()
        rows = duck.execute(needle(source, address)).fetchall()
        times.append(time.perf_counter() - start)
        found = [line.split(",")[1] for line in furl.sql(needle("logs", address)).splitlines()[1:]]
        assert len(rows) == ROWS_PER_ADDRESS and sorted(found) == sorted(row[1] for row in rows), address
    theirs = statistics.median(times[1:])
    return [
        form.extension,
        f"{furl.stored_bytes() * 8 / keys:.1f}",
        f"{sum(opened) / NEEDLES / (FILES - 1):.2%}",
        f"{build * 1e3:.0f} / {scan * 1e3:.0f} = {build / scan:.2f}",
        f"{theirs * 1e3:.0f}",
        f"{statement * 1e3:.1f}",
        f"{theirs / statement:.1f} ({form.goal})",
        f"{ours * 1e3:.1f}",
        f"{theirs / ours:.1f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--furl", default="target/release/furl", help="the program")
    parser.add_argument("--skew", type=float, default=1.0, help="Zipf's exponent; a lower one gives more large files")
    parser.add_argument("--keep", type=Path, help="a folder that keeps the generated files for the next run")
    arguments = parser.parse_args()
    duck, counts = duckdb.connect(), address_counts(arguments.skew)
    duck.execute(ADDRESS)
    with tempfile.TemporaryDirectory() as scratch:
        folder = (arguments.keep or Path(scratch)) / f"skew-{arguments.skew}"
        if not (folder / "parquet" / f"{FILES - 1}.parquet").exists():
            generate(duck, folder, counts)
        footers = f"parquet_metadata({literal(folder / 'parquet' / '*')})"
        bare = duck.execute(f"FROM {footers} WHERE path_in_schema = 'clientip' AND bloom_filter_offset IS NULL")
        assert not bare.fetchall(), "a Parquet row group lacks its own bloom filter"
        keys = sum(counts)
        print(f"{FILES:,} files, {keys:,} addresses, {keys * ROWS_PER_ADDRESS:,} rows; DuckDB {duckdb.__version__}\n")
        heads = ["Files", "Bits a key (12)", "Other files opened (1.5%)", "Build / scan, ms (1.5)", "DuckDB, ms"]
        heads += ["furl statement, ms", "Lead (goal)", "furl process, ms", "Lead"]
        print("|", " | ".join(heads), "|\n" + "|---" * len(heads) + "|")
        for form in FORMATS:
            cells = measure(duck, Furl(arguments.furl, Path(scratch) / "db"), folder, form, keys)
            print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
