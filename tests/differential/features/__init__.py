"""The kinds of statement, by the names that `--features` takes."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from ..builder import Builder
from ..case import Case
from . import (
    aggregates,
    changes,
    computed,
    deletes,
    joins,
    mistakes,
    names,
    paths,
    rollups,
    scalars,
    series,
    sets,
    subqueries,
    windows,
)


@dataclass(frozen=True)
class Feature:
    make: Callable[[Builder], Case]
    weight: int


FEATURES = {
    "logic": Feature(partial(scalars.expression, "logic"), weight=9),
    "numbers": Feature(partial(scalars.expression, "numbers"), weight=12),
    "text": Feature(partial(scalars.expression, "text"), weight=8),
    "times": Feature(partial(scalars.expression, "times"), weight=6),
    "intervals": Feature(partial(scalars.expression, "intervals"), weight=6),
    "zones": Feature(partial(scalars.expression, "zones"), weight=3),
    "json": Feature(partial(scalars.expression, "json"), weight=6),
    "paths": Feature(paths.statement, weight=3),
    "aggregates": Feature(aggregates.statement, weight=9),
    "rollups": Feature(rollups.statement, weight=8),
    "computed": Feature(computed.statement, weight=5),
    "joins": Feature(joins.statement, weight=9),
    "subqueries": Feature(subqueries.statement, weight=9),
    "sets": Feature(sets.statement, weight=5),
    "windows": Feature(windows.statement, weight=9),
    "deletes": Feature(deletes.statement, weight=3),
    "changes": Feature(changes.statement, weight=3),
    "latest": Feature(series.latest, weight=3),
    "lookups": Feature(series.lookups, weight=4),
    "names": Feature(names.statement, weight=2),
    "mistakes": Feature(mistakes.statement, weight=2),
}
