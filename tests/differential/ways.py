"""The ways in which furl runs each statement, all on the same rows."""

import os
import re
import secrets
import subprocess
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from .case import Case
from .outcome import Outcome
from .postgres import Postgres
from .program import Program
from .spelling import for_furl
from .tables import Tables

NAMES = ["views", "no-views", "no-pushdown", "workers", "protocol"]


@dataclass(frozen=True)
class Client:
    """A connection to `furl serve`."""

    connection: Postgres

    def run(self, statements: list[str], zone: str) -> list[Outcome]:
        self.connection.run(f"SET TIME ZONE '{zone}'")
        return [self.connection.run(statement) for statement in statements]


@dataclass(frozen=True)
class Way:
    name: str
    program: Program | Client

    def run(self, cases: list[Case], scripts: list[list[str]], zone: str) -> list[list[Outcome]]:
        """The outcomes of each case's script. There are none where it would write through workers, which only read."""
        if self.name == "workers":
            scripts = [[] if case.checks else script for case, script in zip(cases, scripts, strict=True)]
        outcomes = iter(self.program.run([statement for script in scripts for statement in script], zone))
        return [[next(outcomes) for _ in script] for script in scripts]


def start(name: str, furl: str, flags: list[str], tables: Tables, folder: Path, cleanup: ExitStack) -> Way:
    secret = secrets.token_hex()
    environment = os.environ | {"FURL_TOKEN": secret, "FURL_PASSWORD": secret, "RUST_BACKTRACE": "0"}
    if name == "protocol":
        database = folder / name
        _load(furl, database, tables.for_furl(has_views=True))
        host, port = _serve([furl, "serve", "--allow-writes"], database, environment, cleanup).split(":")
        connection = Postgres(f"host={host} port={port} password={secret}")
        cleanup.callback(connection.close)
        return Way(name, Client(connection))
    if name == "workers":
        addresses = []
        for shard in range(2):
            database = folder / f"worker-{shard}"
            _load(furl, database, tables.for_furl(has_views=shard == 0, shard=shard, shards=2))
            addresses.append(_serve([furl, "worker"], database, environment, cleanup))
        arguments = ["--workers", ",".join(addresses)]
    else:
        _load(furl, folder / name, tables.for_furl(has_views=name != "no-views"))
        arguments = [str(folder / name)]
    settings = ["SET furl.pushdown = false"] if name == "no-pushdown" else []
    program = Program([furl, "sql", *arguments, *flags], environment, settings)
    cleanup.callback(program.stop)
    return Way(name, program)


def _load(furl: str, database: Path, script: list[str]) -> None:
    text = for_furl(";\n".join(script))
    done = subprocess.run([furl, "sql", str(database)], input=text, capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(f"cannot make the tables: {done.stderr.strip()}")


def _serve(program: list[str], database: Path, environment: dict[str, str], cleanup: ExitStack) -> str:
    """Starts a worker or a server, and returns its address."""
    log = database.with_suffix(".log")
    with log.open("w") as output:
        command = [*program, str(database), "--listen", "127.0.0.1:0"]
        worker = cleanup.enter_context(subprocess.Popen(command, env=environment, stderr=output))
    cleanup.callback(worker.kill)
    while worker.poll() is None:
        if address := re.search(r"(127\.0\.0\.1:\d+)\s", log.read_text()):
            return address[1]
        time.sleep(0.01)
    raise SystemExit(f"{program[1]} did not start: {log.read_text()}")
