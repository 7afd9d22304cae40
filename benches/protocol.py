#!/usr/bin/env python3
"""Times `furl serve` against the same statements in process and against PostgreSQL. FURL names the program."""

import os
import re
import secrets
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import psycopg

sys.path.insert(0, str(Path(__file__).parent.parent))
from tests.differential import postgres

ROWS = 1_000_000
RUNS = 5_000
CLIENTS = 64
COLUMNS = "ts TIMESTAMPTZ NOT NULL, device VARCHAR, count BIGINT, value DOUBLE PRECISION"
FILL = f"""INSERT INTO t SELECT to_timestamp(1700000000 + n), 'device-' || (n % 100), n % 100003 * 7919 % 100003, n % 977 / 8.0
    FROM generate_series(1, {ROWS}) AS numbers (n)"""
VIEW = "CREATE MATERIALIZED VIEW daily AS SELECT device, date_trunc('day', ts), avg(value) FROM t GROUP BY 1, 2"
PANEL = "SELECT date_trunc('day', ts), avg(value) FROM t WHERE device = 'device-7' GROUP BY 1 ORDER BY 1;\n"


def script_seconds(database: Path, script: str) -> float:
    start = time.perf_counter()
    command = [os.environ["FURL"], "sql", str(database), "--format", "csv"]
    subprocess.run(command, input=script, text=True, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def pgbench(address: str, script: Path, mode: str, clients: int) -> str:
    flags = ["--no-vacuum", f"--file={script}", f"--protocol={mode}", f"--client={clients}", "--time=4"]
    report = subprocess.run(["pgbench", *flags, address], check=True, capture_output=True, text=True).stdout
    latency, rate = re.findall(r"(?:latency average|tps) = ([\d.]+)", report)
    return f"{latency} ms each, {float(rate):,.0f} a second"


def fetch_seconds(address: str, *, is_binary: bool) -> float:
    """Until libpq has all the rows, at best."""
    times = []
    with psycopg.connect(address) as connection:
        for _ in range(5):
            start = time.perf_counter()
            assert connection.execute("SELECT * FROM t", binary=is_binary).rowcount == ROWS
            times.append(time.perf_counter() - start)
    return min(times)


def beside_a_writer(address: str, script: Path) -> str:
    is_done = threading.Event()
    commits = 0

    def write() -> None:
        nonlocal commits
        with psycopg.connect(address, autocommit=True) as connection:
            while not is_done.is_set():
                connection.execute("INSERT INTO t VALUES (now(), 'device-7', 1, 1)")
                commits += 1

    writer = threading.Thread(target=write)
    writer.start()
    try:
        return f"{pgbench(address, script, 'simple', CLIENTS)}, beside {commits} commits"
    finally:
        is_done.set()
        writer.join()


def compare(folder: Path, theirs: str) -> None:
    database, script = folder / "db", folder / "panel.sql"
    script.write_text(PANEL)
    script_seconds(database, f"CREATE TABLE t ({COLUMNS}) WITH (time = 'ts'); {VIEW}; {FILL}; OPTIMIZE TABLE t")
    in_process = (script_seconds(database, PANEL * (RUNS + 1)) - script_seconds(database, PANEL)) / RUNS
    print(f"rollup query in process: {in_process * 1000:.3f} ms")

    password = secrets.token_hex()
    command = [os.environ["FURL"], "serve", str(database), "--listen", "127.0.0.1:0", "--allow-writes"]
    environment = os.environ | {"FURL_PASSWORD": password}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr
            ours = f"postgresql://bench:{password}@{server.stderr.readline().split()[-1]}/furl"
            for mode in ["simple", "extended", "prepared"]:
                print(f"rollup query, {mode}: {pgbench(ours, script, mode, 1)}")
            for is_binary in [False, True]:
                furl, peer = (fetch_seconds(address, is_binary=is_binary) for address in [ours, theirs])
                form = "binary" if is_binary else "text"
                print(f"a million rows as {form}: furl {furl:.3f} s, PostgreSQL {peer:.3f} s, lead {peer / furl:.2f}x")
            print(f"{CLIENTS} clients: {beside_a_writer(ours, script)}")
        finally:
            server.terminate()


def main() -> None:
    with postgres.server() as peer, tempfile.TemporaryDirectory() as folder:
        peer.run(f"CREATE TABLE t ({COLUMNS}); {FILL}")
        peer.run("VACUUM t")
        compare(Path(folder), peer.address)


if __name__ == "__main__":
    main()
