"""A PostgreSQL server of our own, on a socket in a private folder."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from psycopg import pq

from .outcome import Answer, Failure, Outcome

_SETTINGS = "-c listen_addresses= -c fsync=off -c jit=off -c timezone=UTC -c statement_timeout=20s"


class Postgres:
    """A connection to any server of PostgreSQL's protocol."""

    def __init__(self, where: str) -> None:
        self.address = f"{where} user=postgres client_encoding=UTF8"
        self._connection = pq.PGconn.connect(self.address.encode())
        if self._connection.status != pq.ConnStatus.OK:
            raise SystemExit(f"cannot connect to PostgreSQL: {self._connection.get_error_message()}")
        self._connection.notice_handler = lambda _: None

    def run(self, statement: str) -> Outcome:
        result = self._connection.exec_(statement.encode())
        if result.status == pq.ExecStatus.COMMAND_OK:
            return Answer(changed=result.command_tuples or 0)
        if result.status != pq.ExecStatus.TUPLES_OK:
            message = _text(result.error_field(pq.DiagnosticField.MESSAGE_PRIMARY))
            code = _text(result.error_field(pq.DiagnosticField.SQLSTATE))
            if message is None or code is None:
                raise SystemExit(f"PostgreSQL is lost: {self._connection.get_error_message()}")
            return Failure(message, code, has_position=bool(result.error_field(pq.DiagnosticField.STATEMENT_POSITION)))
        columns = range(result.nfields)
        return Answer(
            names=tuple(_text(result.fname(column)) for column in columns),
            rows=[tuple([_text(result.get_value(row, at)) for at in columns]) for row in range(result.ntuples)],
            types=tuple(result.ftype(column) for column in columns),
        )

    def close(self) -> None:
        self._connection.finish()


def _text(value: bytes | None) -> str | None:
    return None if value is None else value.decode()


def _programs() -> Path:
    """The folder of the server's programs, which Debian keeps off the PATH."""
    if initdb := shutil.which("initdb"):
        return Path(initdb).parent
    for initdb_path in sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True):
        return initdb_path.parent
    raise SystemExit("install PostgreSQL 15 or later, and put its initdb on the PATH")


@contextmanager
def server() -> Iterator[Postgres]:
    programs = _programs()
    # The server refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="furl-postgres-") as name:
        folder = Path(name)
        if user:
            shutil.chown(folder, user)

        def call(program: str, *arguments: str) -> None:
            command = [str(programs / program), "--pgdata", str(folder / "data"), *arguments]
            subprocess.run(command, user=user, cwd=folder, stdout=subprocess.DEVNULL, check=True)

        # Strings sort by their bytes, as furl's do, and have Unicode's letter cases.
        locale = ["--encoding=UTF8", "--locale=C", "--lc-ctype=C.UTF-8"]
        call("initdb", "--username=postgres", "--auth=trust", "--no-sync", *locale)
        call("pg_ctl", "start", "--wait", "--log", str(folder / "log"), "--options", f"-k {folder} {_SETTINGS}")
        try:
            connection = Postgres(f"host={folder}")
            yield connection
            connection.close()
        finally:
            call("pg_ctl", "stop", "--mode=immediate")
