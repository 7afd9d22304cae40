"""A generated statement, and what has to be known to judge its results."""

from dataclasses import dataclass, field

from .spelling import for_furl, for_postgres
from .tables import REFILL
from .tree import Node


@dataclass(frozen=True)
class Case:
    tree: Node
    is_strict: bool = False
    """It returns all that it computes. So unless a part is lazy, furl must fail where PostgreSQL does."""
    is_mistake: bool = False
    """It is wrong on purpose, at one place that the error must give."""
    checks: list[str] = field(default_factory=list)
    """If it changes table `d` or `w`, the queries that show how."""

    def furl_script(self) -> list[str]:
        return self._script(for_furl(self.tree.text()))

    def postgres_script(self) -> list[str]:
        return self._script(for_postgres(self.tree.text()))

    def _script(self, statement: str) -> list[str]:
        return [statement, *self.checks, *REFILL] if self.checks else [statement]
