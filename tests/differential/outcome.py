"""What a statement gives back, from either database."""

from dataclasses import dataclass, field

Row = tuple[str | None, ...]


@dataclass(frozen=True)
class Answer:
    """A statement that is no query has no columns."""

    names: Row = ()
    rows: list[Row] = field(default_factory=list)
    types: tuple[int, ...] = ()
    """PostgreSQL's ids of the columns' types."""
    changed: int = 0


@dataclass(frozen=True)
class Failure:
    message: str
    code: str = ""
    """PostgreSQL's SQLSTATE."""
    has_position: bool = False
    """Whether the protocol gave one beside the message."""


@dataclass(frozen=True)
class Crash:
    """The program ended, panicked or stopped answering."""

    message: str


Outcome = Answer | Failure | Crash
