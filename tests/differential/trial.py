"""Runs cases on the tables of one seed, and enters what comes of them in a report."""

from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from . import ways
from .case import Case
from .judge import Kind, Verdict, judge
from .outcome import Answer, Failure, Outcome
from .postgres import Postgres
from .report import Finding, Report
from .shrink import shrink
from .spelling import for_postgres
from .tables import Tables
from .tree import Node
from .ways import Way

_CANNOT_PLAN = ("42", "0A")


@dataclass(frozen=True)
class Options:
    furl: str
    flags: list[str]
    """More arguments for `furl sql`."""
    ways: list[str]
    kinds: set[Kind]
    """The kinds of fault to look for."""
    most_shrunk: int


@dataclass(frozen=True)
class _Batch:
    cases: list[Case]
    zone: str
    theirs: list[list[Outcome]]
    ours: list[Future[list[list[Outcome]]]]
    """For each way."""


@dataclass(frozen=True)
class _Suspect:
    case: Case
    zone: str
    verdict: Verdict
    ways: list[Way]


class Trial:
    def __init__(self, seed: int, options: Options, postgres: Postgres, report: Report, cleanup: ExitStack) -> None:
        self._seed = seed
        self._options = options
        self._postgres = postgres
        self._report = report
        self._running: _Batch | None = None
        self._suspects: list[_Suspect] = []
        tables = Tables(seed)
        for statement in tables.for_postgres():
            if isinstance(failure := postgres.run(for_postgres(statement)), Failure):
                raise SystemExit(f"PostgreSQL cannot make the tables: {failure.message}")
        folder = Path(cleanup.enter_context(TemporaryDirectory(prefix="furl-differential-")))
        # A thread for each way keeps its batches in order.
        self._threads = [cleanup.enter_context(ThreadPoolExecutor(1)) for _ in options.ways]
        starts = [
            thread.submit(ways.start, name, options.furl, options.flags, tables, folder, cleanup)
            for name, thread in zip(options.ways, self._threads, strict=True)
        ]
        for start in starts:
            start.exception()
        self._ways = [start.result() for start in starts]

    def submit(self, cases: list[Case], zone: str) -> None:
        """Starts these cases, and judges the ones before them meanwhile."""
        scripts = [case.furl_script() for case in cases]
        ours = [
            thread.submit(way.run, cases, scripts, zone) for way, thread in zip(self._ways, self._threads, strict=True)
        ]
        batch = _Batch(cases, zone, self._ask_postgres(cases, zone), ours)
        self._judge_running()
        self._running = batch

    def finish(self) -> None:
        self._judge_running()
        for suspect in sorted(self._suspects, key=lambda suspect: len(suspect.case.tree.text())):
            self._examine(suspect)

    def _ask_postgres(self, cases: list[Case], zone: str) -> list[list[Outcome]]:
        self._postgres.run(f"SET TIME ZONE '{zone}'")
        return [[self._postgres.run(statement) for statement in case.postgres_script()] for case in cases]

    def _judge_running(self) -> None:
        if batch := self._running:
            by_way = [future.result() for future in batch.ours]
            for case, theirs, *ours in zip(batch.cases, batch.theirs, *by_way, strict=True):
                self._count(case, theirs[0], ours)
                self._judge(case, batch.zone, theirs, ours)
        self._running = None

    def _count(self, case: Case, theirs: Outcome, ours: list[list[Outcome]]) -> None:
        report = self._report
        report.statements += 1
        if isinstance(theirs, Answer):
            report.answered += 1
            ran = [(way.name, outcomes[0]) for way, outcomes in zip(self._ways, ours, strict=True) if outcomes]
            if refused := [(name, outcome) for name, outcome in ran if isinstance(outcome, Failure)]:
                ways = f"only with {', '.join(name for name, _ in refused)}: " if len(refused) < len(ran) else ""
                report.refusals.add(ways + refused[0][1].message, case.furl_script()[0])
        elif isinstance(theirs, Failure) and theirs.code.startswith(_CANNOT_PLAN) and not case.is_mistake:
            report.invalid.add(theirs.message, case.postgres_script()[0])

    def _judge(self, case: Case, zone: str, theirs: list[Outcome], ours: list[list[Outcome]]) -> None:
        suspects: dict[Kind, _Suspect] = {}
        previous: list[Outcome] = []
        verdicts: list[Verdict] = []
        for way, outcomes in zip(self._ways, ours, strict=True):
            if not outcomes:
                continue
            if outcomes != previous:
                verdicts = [verdict for verdict in judge(case, theirs, outcomes) if verdict.kind in self._options.kinds]
                previous = outcomes
            for verdict in verdicts:
                suspect = suspects.setdefault(verdict.kind, _Suspect(case, zone, verdict, []))
                if way not in suspect.ways:
                    suspect.ways.append(way)
        if bad := suspects.pop(Kind.MESSAGE, None):
            self._report.bad_messages.add(bad.verdict.detail, case.furl_script()[0])
        self._suspects += suspects.values()

    def _examine(self, suspect: _Suspect) -> None:
        """Shrinks a faulty case, unless it has all that is left of an earlier one."""
        findings = self._report.findings
        kind = suspect.verdict.kind
        if self._add_to_known(kind, suspect.case.tree):
            return
        if len(findings) >= self._options.most_shrunk:
            self._report.unshrunk[kind] += 1
            return
        verdicts = [suspect.verdict]

        def is_faulty(tree: Node) -> bool:
            case = replace(suspect.case, tree=tree)
            [theirs] = self._ask_postgres([case], suspect.zone)
            if isinstance(theirs[0], Failure) and theirs[0].code.startswith(_CANNOT_PLAN):
                return False
            [ours] = suspect.ways[0].run([case], [case.furl_script()], suspect.zone)
            same = [verdict for verdict in judge(case, theirs, ours) if verdict.kind is kind]
            verdicts.extend(same)
            return bool(same)

        smallest = replace(suspect.case, tree=shrink(suspect.case.tree, is_faulty))
        names = [way.name for way in suspect.ways]
        statement = smallest.furl_script()[0]
        findings.append(Finding(verdicts[-1], statement, names, self._seed, suspect.zone, smallest.tree.constructs()))

    def _add_to_known(self, kind: Kind, tree: Node) -> bool:
        constructs = tree.constructs()
        for finding in self._report.findings:
            if finding.verdict.kind is kind and finding.constructs and finding.constructs <= constructs:
                finding.count += 1
                return True
        return False
