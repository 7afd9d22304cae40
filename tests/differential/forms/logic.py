"""Comparisons, NULL and conditionals, over every type."""

from ..tree import Trait
from ..values import SQL_NAMES, Type
from .form import Form, forms


def comparisons(left: Type, right: Type) -> list[Form]:
    a, b = f"{{{left}}}", f"{{{right}}}"
    return forms(Type.BOOL, *[f"({a} {{compare}} {b})"] * 3, f"({a} IS {{not}}DISTINCT FROM {b})") + forms(
        Type.BOOL,
        f"({a} {{not}}BETWEEN {b} AND {b})",
        f"({a} {{not}}IN ({b}, {b}))",
        f"({a} {{not}}IN ({b}, {b}, {b}, {b}, NULL))",
        traits=Trait.LAZY,
    )


def conditionals(kind: Type) -> list[Form]:
    a = f"{{{kind}}}"
    return forms(Type.BOOL, f"({a} IS {{not}}NULL)", traits=Trait.LAZY) + forms(
        kind,
        f"CASE WHEN {{bool}} THEN {a} ELSE {a} END",
        f"CASE WHEN {{bool}} THEN {a} WHEN {{bool}} THEN {a} END",
        f"CASE {{int}} WHEN {{int}} THEN {a} WHEN {{int}} THEN NULL ELSE {a} END",
        f"coalesce({a}, {a})",
        f"nullif({a}, {a})",
        f"greatest({a}, {a})",
        f"least({a}, {a}, {a})",
        traits=Trait.LAZY,
    )


CONNECTIVES = forms(
    Type.BOOL,
    *["({bool} AND {bool})", "({bool} OR {bool})"] * 3,
    *["(NOT {bool})"] * 2,
    "({bool} IS {not}TRUE)",
    "({bool} IS {not}FALSE)",
    "({bool} IS {not}UNKNOWN)",
    traits=Trait.LAZY,
)

PRECEDENCE = forms(
    Type.BOOL,
    "({bool} OR {bool} AND NOT {bool})",
    "(NOT {int} {compare} {int})",
    "(NOT {bool} IS NULL)",
    "({int} {compare} {int} IS {not}TRUE)",
    "({int} = {int} IS NULL)",
    "({int} IS DISTINCT FROM {int} AND {bool})",
    "({int} IS NOT DISTINCT FROM {int} + {int} OR {bool})",
    "({int} BETWEEN {int} AND {int} AND {bool})",
    "({int} + {int} IN ({int}, {int}))",
    "({bool} = {int} IN ({int}, {int}))",
    "({int} {compare} NULL)",
    "({bool} AND NULL)",
    "({int_column} IN ({small}, {small}) AND {int_column} {not}IN ({small}, {small}))",
    "(({int}, {text}) {compare} ({int}, {text}))",
    traits=Trait.LAZY,
)

FORMS = CONNECTIVES * 3 + PRECEDENCE
for _kind in SQL_NAMES:
    FORMS += comparisons(_kind, _kind) + conditionals(_kind)
