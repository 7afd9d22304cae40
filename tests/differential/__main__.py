"""The command line."""

import argparse
import os
import signal
import sys
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from random import Random

from . import differences, postgres, ways
from .builder import Builder
from .case import Case
from .features import FEATURES
from .judge import Kind
from .report import Report
from .spelling import for_furl, for_postgres
from .tables import Tables
from .tree import sql
from .trial import Options, Trial
from .values import ZONES

STATEMENTS_A_SEED = 2500
STATEMENTS_A_BATCH = 50


def some_of(known: Iterable[str]) -> Callable[[str], list[str]]:
    def names(text: str) -> list[str]:
        if unknown := set(text.split(",")) - set(known):
            raise argparse.ArgumentTypeError(f"there is no {unknown.pop()!r}; choose from {','.join(known)}")
        return text.split(",")

    return names


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python3 -m tests.differential",
        description="Compares the program named by $FURL with PostgreSQL, on seeded random statements.",
    )
    add = parser.add_argument
    add("--seed", type=int, default=1, help=f"the first; each {STATEMENTS_A_SEED} statements take the next")
    add("--count", type=int, default=1000, help="how many statements to run")
    for flag, known in [("features", FEATURES), ("ways", ways.NAMES), ("faults", [kind.name.lower() for kind in Kind])]:
        add(f"--{flag}", type=some_of(known), default=list(known), help=f"some of {','.join(known)}")
    add("--zone", help="the time zone of every statement; by default a third have one other than UTC")
    add("--shrink", type=int, default=30, help="how many findings to shrink and show")
    add("--reasons", type=int, default=9, help="how many reasons for refusals to show")
    add("--verbose", action="store_true", help="show the raw causes of errors, and do not judge their wording")
    add("--statement", action="append", help="run this on the seed's tables instead; it can be given many times")
    add("--tables", choices=["furl", "postgres"], help="only print the script that makes the seed's tables")
    return parser.parse_args()


def generate(trial: Trial, seed: int, count: int, arguments: argparse.Namespace) -> None:
    rng = Random(f"statements {seed}")
    features = [FEATURES[name] for name in arguments.features]
    weights = [feature.weight for feature in features]
    for start in range(0, count, STATEMENTS_A_BATCH):
        zone = rng.choice(ZONES) if rng.random() < 1 / 3 else "UTC"
        chosen = rng.choices(features, weights, k=STATEMENTS_A_BATCH)[: count - start]
        trial.submit([feature.make(Builder(rng)) for feature in chosen], arguments.zone or zone)


def main() -> None:
    arguments = parse_arguments()
    if arguments.tables == "furl":
        print(for_furl(";\n".join(Tables(arguments.seed).for_furl(has_views=True))))
        return
    if arguments.tables == "postgres":
        print(for_postgres(";\n".join(Tables(arguments.seed).for_postgres())))
        return
    if unlisted := differences.unlisted():
        sys.exit(f"docs/sql.md does not list these differences: {unlisted}")
    furl = os.environ.get("FURL") or sys.exit("set FURL to the furl program")
    kinds = {Kind[name.upper()] for name in arguments.faults} - ({Kind.MESSAGE} if arguments.verbose else set())
    options = Options(furl, ["--verbose"] if arguments.verbose else [], arguments.ways, kinds, arguments.shrink)
    # The servers are stopped on the way out.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("stopped"))
    report = Report()
    started = time.monotonic()
    count = 1 if arguments.statement else arguments.count
    with postgres.server() as server:
        for seed, done in enumerate(range(0, count, STATEMENTS_A_SEED), start=arguments.seed):
            with ExitStack() as cleanup:
                trial = Trial(seed, options, server, report, cleanup)
                if arguments.statement:
                    cases = [Case(sql(text), is_strict=True) for text in arguments.statement]
                    trial.submit(cases, arguments.zone or "UTC")
                else:
                    generate(trial, seed, min(count - done, STATEMENTS_A_SEED), arguments)
                trial.finish()
    report.show(arguments.reasons, time.monotonic() - started)
    sys.exit(0 if report.has_passed() else 1)


if __name__ == "__main__":
    main()
