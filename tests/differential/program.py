"""A `furl sql` process that stays alive and is fed many statements."""

import os
import re
import select
import subprocess

from .outcome import Answer, Crash, Failure, Outcome, Row

_PATIENCE_SECONDS = 60
_STATUS = re.compile(rb"^furl: (in the statement at )?line \d+: (.*)\n", re.MULTILINE)
_FIELD = re.compile(r'(?:"((?:[^"]|"")*)"|([^,\n]*))([,\n])')


class Program:
    def __init__(self, command: list[str], environment: dict[str, str], settings: list[str]) -> None:
        self._command = [*command, "--format", "csv", "--keep-going", "--status"]
        self._environment = environment
        self._settings = settings
        self._zone = "UTC"
        self._process: subprocess.Popen[bytes] | None = None

    def run(self, statements: list[str], zone: str) -> list[Outcome]:
        """An outcome for each statement. After a crash, the rest go to a new process."""
        outcomes: list[Outcome] = []
        while len(outcomes) < len(statements):
            settings = [] if self._process else list(self._settings)
            if zone != self._zone:
                settings.append(f"SET TIME ZONE '{zone}'")
            for outcome in self._exchange(settings):
                if not isinstance(outcome, Answer):
                    return outcomes + [outcome] * (len(statements) - len(outcomes))
            self._zone = zone
            outcomes += self._exchange(statements[len(outcomes) :])
        return outcomes

    def stop(self) -> None:
        if self._process:
            with self._process:
                self._process.kill()
        self._process = None
        self._zone = "UTC"

    def _exchange(self, statements: list[str]) -> list[Outcome]:
        """Stops at a crash, which is then the last outcome."""
        if self._process is None:
            pipe = subprocess.PIPE
            self._process = subprocess.Popen(
                self._command, env=self._environment, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, bufsize=0
            )
        source = self._process.stdout
        sink = self._process.stdin
        assert source and sink
        os.set_blocking(sink.fileno(), False)
        unsent = "".join(f"{statement};\n" for statement in statements).encode()
        received = b""
        outcomes: list[Outcome] = []
        while len(outcomes) < len(statements):
            readable, writable, _ = select.select([source], [sink] if unsent else [], [], _PATIENCE_SECONDS)
            if writable and not readable:
                unsent = unsent[os.write(sink.fileno(), unsent) :]
                continue
            more = os.read(source.fileno(), 1 << 16) if readable else b""
            if not more:
                self.stop()
                cause = f"it ended: {received.decode(errors='replace')[-400:]}" if readable else "it does not answer"
                return [*outcomes, Crash(cause)]
            received += more
            start = 0
            for status in _STATUS.finditer(received):
                printed = received[start : status.start()].decode()
                outcomes.append(_outcome(printed, status[2].decode(), has_failed=bool(status[1])))
                start = status.end()
            received = received[start:]
        return outcomes


def _outcome(printed: str, status: str, *, has_failed: bool) -> Outcome:
    if "panicked at" in printed:
        return Crash(printed[printed.index("panicked at") :][:400])
    if has_failed:
        return Failure(status)
    if status.endswith("affected"):
        return Answer(changed=int(status.split()[0].replace(",", "")))
    rows = _records(printed)
    return Answer(names=rows[0], rows=rows[1:]) if rows else Answer()


def _records(text: str) -> list[Row]:
    """Reads CSV in which NULL is an empty field without quotes, which Python's own reader cannot tell."""
    if '"' not in text:
        return [tuple([value or None for value in line.split(",")]) for line in text.split("\n")[:-1]]
    records: list[Row] = []
    record: list[str | None] = []
    for field in _FIELD.finditer(text):
        record.append(field[2] or None if field[1] is None else field[1].replace('""', '"'))
        if field[3] == "\n":
            records.append(tuple(record))
            record = []
    return records
