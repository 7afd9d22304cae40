"""Every way in which furl may differ from PostgreSQL. Nothing else in this package spells the two differently."""

from dataclasses import dataclass
from pathlib import Path

from .spelling import choice

MANUAL = Path(__file__).resolve().parents[2] / "docs" / "sql.md"


@dataclass(frozen=True)
class Difference:
    listed_as: str
    """Words that docs/sql.md must have."""

    def __post_init__(self) -> None:
        _ALL.append(self)

    def spell(self, ours: str, theirs: str) -> str:
        """Text that asks PostgreSQL for what furl means by `ours`."""
        return choice(ours, theirs)

    def wrap(self, before: str, ours: str, after: str) -> str:
        """The same, where PostgreSQL needs more around it."""
        return choice("", before) + ours + choice("", after)


_ALL: list[Difference] = []

UNSIGNED = Difference("`BIGINT UNSIGNED`")
NO_NEGATIVE_ZERO = Difference("`-0.0` is `0.0`")
INTEGER_SUMS = Difference("and so is a `sum` of integers, which `/` cuts")
EDGES = Difference("The value at the earliest or latest time that has one")
BINS = Difference("counted in UTC from 1970-01-01 or the origin")

# These are allowed for where results are compared.
WIDE_INTEGERS = Difference("A literal is a `BIGINT`")
ONE_SCALE = Difference("one scale for a whole column")
QUOTIENTS = Difference("Where `numeric` has no fixed scale, the result is a `DOUBLE`")
ROUNDING = Difference("may differ in their last digits")
EVALUATION_ORDER = Difference("the order in which filters and operands are worked out is not fixed")


def unlisted() -> list[str]:
    """The differences that the manual does not have."""
    manual = " ".join(MANUAL.read_text().split())
    return [difference.listed_as for difference in _ALL if difference.listed_as not in manual]
