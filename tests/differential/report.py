"""Counts outcomes, groups findings by kind, and prints both."""

from collections import Counter
from dataclasses import dataclass

from . import messages
from .judge import Kind, Verdict

MOST_REFUSED = 0.05


@dataclass
class Finding:
    verdict: Verdict
    statement: str
    ways: list[str]
    seed: int
    zone: str
    constructs: frozenset[str] = frozenset()
    """Those that remain after shrinking."""
    count: int = 1


class Reasons:
    """Messages by their gist, each with the shortest statement that gave it."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._examples: dict[str, tuple[str, str]] = {}

    def add(self, message: str, statement: str) -> None:
        gist = messages.gist(message)
        self._counts[gist] += 1
        if gist not in self._examples or len(statement) < len(self._examples[gist][1]):
            self._examples[gist] = (message, statement)

    def total(self) -> int:
        return self._counts.total()

    def show(self, title: str, most: int) -> None:
        if self._counts and most:
            print(f"\n== {title}")
        for gist, count in self._counts.most_common(most):
            message, statement = self._examples[gist]
            print(f"{count:6} x {message[:400]}\n         {statement}")


class Report:
    def __init__(self) -> None:
        self.statements = 0
        self.answered = 0
        """By PostgreSQL."""
        self.refusals = Reasons()
        """Of those that PostgreSQL answers, in any way."""
        self.invalid = Reasons()
        """Statements that the generator got wrong."""
        self.bad_messages = Reasons()
        self.findings: list[Finding] = []
        self.unshrunk: Counter[Kind] = Counter()

    def faults(self) -> int:
        return sum(finding.count for finding in self.findings) + self.unshrunk.total() + self.bad_messages.total()

    def refused_share(self) -> float:
        return self.refusals.total() / max(self.answered, 1)

    def has_passed(self) -> bool:
        return self.faults() == 0 and self.refused_share() < MOST_REFUSED

    def show(self, reasons: int, seconds: float) -> None:
        for kind in Kind:
            findings = [finding for finding in self.findings if finding.verdict.kind is kind]
            if findings or self.unshrunk[kind]:
                print(f"\n== {kind}")
            for finding in sorted(findings, key=lambda finding: -finding.count):
                print(f"{finding.count:6} x {finding.statement}")
                print(f"         {finding.verdict.detail}")
                print(f"         seed {finding.seed}, zone {finding.zone}, ways {','.join(finding.ways)}")
            if self.unshrunk[kind]:
                print(f"{self.unshrunk[kind]:6} more, which a larger --shrink would show")
        self.bad_messages.show(Kind.MESSAGE, max(reasons, 1))
        self.refusals.show("the commonest refusals", reasons)
        self.invalid.show("statements that PostgreSQL cannot plan", reasons // 3)
        print(
            f"\n{self.statements} statements in {seconds:.0f} s: {self.faults()} faults. PostgreSQL answers"
            f" {self.answered}, of which furl refuses {self.refusals.total()} ({self.refused_share():.2%})."
        )
