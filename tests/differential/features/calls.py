"""Calls of aggregate functions, for groups and for windows."""

from ..builder import Builder
from ..differences import INTEGER_SUMS
from ..expressions import Scope
from ..tree import Node, Part, Trait, optional, sql
from ..values import Type

_SPREADS = ["stddev", "stddev_samp", "stddev_pop", "variance", "var_samp", "var_pop"]


def aggregate(build: Builder, scope: Scope, over: Part = "", *, is_exact: bool = False) -> Node:
    """A call with one right value, whatever the order of its rows. With `over`, it is a window function."""
    # Floats are summed only where the order cannot matter more than rounding does.
    tame = [column for column in scope if not column.is_extreme]
    spikes = [column for column in scope if column.text.endswith("spike")]
    distinct = "DISTINCT " if not over and build.chance(0.15) else ""
    only: Part = ""
    if build.chance(0.15):
        only = optional(" FILTER (WHERE ", build.condition(scope), ")", construct="FILTER")

    def call(name: str, kind: str, *arguments: Part, after: Part = "") -> Node:
        traits = Trait.INEXACT if kind == Type.ROUNDED else Trait.NONE
        construct = f"{name}({distinct}){' OVER' if over else ''}"
        return sql(f"{name}(", *arguments, ")", after, only, over, kind=kind, traits=traits, construct=construct)

    def tame_number() -> Node:
        return sql(build.column(tame, build.rng.choice([Type.INT, Type.DECIMAL, Type.FLOAT])).text())

    exact = ["count(*)", "count(*)", "count", "sum", "sum", "decimal sum", "extreme", "extreme", "bool", "bits"]
    inexact = ["avg", "avg", "float sum", "spread", "pair"]
    ordered = ["string_agg", "percentile", "mode"]
    match build.pick(*exact, *([] if is_exact else inexact), *([] if is_exact or over else ordered)):
        case "count(*)":
            return call("count", Type.INT, "*")
        case "count":
            return call("count", Type.INT, distinct, build.expression(scope))
        case "sum":
            total = call("sum", "", distinct, build.expression(scope, Type.INT))
            return sql(INTEGER_SUMS.spell("", "CAST("), total, INTEGER_SUMS.spell("", " AS BIGINT)"), kind=Type.INT)
        case "decimal sum":
            return call("sum", Type.DECIMAL, distinct, build.expression(scope, Type.DECIMAL))
        case "extreme":
            kind = build.rng.choice([Type.INT, Type.INT, Type.TEXT, Type.DECIMAL, Type.FLOAT, Type.TIME])
            if not is_exact and build.chance(0.15):
                kind = build.rng.choice([Type.INTERVAL, Type.DATE, Type.UNSIGNED])
            return call(build.pick("min", "max"), kind, build.expression(scope, kind))
        case "bool":
            return call(build.pick("bool_and", "bool_or"), Type.BOOL, build.condition(scope))
        case "bits":
            return call(build.pick("bit_and", "bit_or", "bit_xor"), Type.INT, distinct, build.column(scope, Type.INT))
        case "avg":
            return call("avg", Type.ROUNDED, distinct, tame_number())
        case "float sum":
            column = build.rng.choice(spikes).text if spikes else build.column(tame, Type.FLOAT).text()
            return call(build.pick("sum", "avg"), Type.ROUNDED, column)
        case "spread":
            return call(build.pick(*_SPREADS), Type.ROUNDED, tame_number())
        case "pair":
            name = build.pick("corr", "covar_pop", "covar_samp", "regr_slope", "regr_count")
            # Of a constant such as 19.99, PostgreSQL takes its own rounding for a spread, and then divides by that.
            left, right = (build.column(tame, build.rng.choice([Type.INT, Type.FLOAT])).text() for _ in range(2))
            return call(name, Type.ROUNDED, f"{left}, {right}")
        case "string_agg":
            text = f"CAST({build.column(scope, Type.TEXT).text()} AS TEXT)"
            return call("string_agg", Type.TEXT, f"{distinct}{text}, '-' ORDER BY {text}{build.direction()}")
        case "mode":
            within = sql(" WITHIN GROUP (ORDER BY ", build.column(scope, Type.INT), ")")
            return call("mode", Type.INT, after=within)
        case _:
            within = sql(" WITHIN GROUP (ORDER BY ", tame_number(), build.pick("", " DESC"), ")")
            name = build.pick("percentile_cont", "percentile_cont", "percentile_disc")
            return call(name, Type.ROUNDED, build.pick("0", "0.25", "0.5", "0.95", "1"), after=within)
