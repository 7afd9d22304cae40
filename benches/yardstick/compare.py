#!/usr/bin/env python3
"""Runs one workload on ClickHouse, DuckDB and furl. Checks every answer, then prints a table."""

import argparse
import hashlib
import json
import os
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import duckdb
from answers import Rows, difference, exact
from engines import ENGINES, OURS, PROGRAMS, Engine, Furl, FurlApi, RustApi, Tantivy, Toml, seconds

# For each engine, its figures by name.
Results = dict[str, dict[str, float]]

DATABASES = [name for name in ENGINES if name not in PROGRAMS]
# An interface of furl, and its peers.
COMPARISONS = {
    "API lead": (FurlApi.name, DATABASES),
    "program lead": (Furl.name, DATABASES),
    "API over tantivy": (FurlApi.name, [Tantivy.name]),
}


def dataset(workload: Toml, rows: int, seed: int) -> Path:
    """The workload's rows as a Parquet file, generated once for each recipe, size and seed."""
    source = Path(tempfile.gettempdir()) / "yardstick" / f"{workload['table']}-{rows}-source"
    recipe = workload["generate"].format(rows=rows, seed=seed, folder=source)
    digest = hashlib.sha256(recipe.encode()).hexdigest()[:8]
    path = Path(tempfile.gettempdir()) / "yardstick" / f"{workload['table']}-{rows}-{digest}.parquet"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        if "prepare" in workload:
            # A generator that was installed beside this Python.
            program, *options = workload["prepare"].split()
            values = {"scale": rows / workload["rows_per_scale"], "folder": source}
            arguments = [option.format(**values) for option in options]
            subprocess.run([Path(sys.executable).with_name(program), *arguments], check=True)
        duckdb.execute("SET enable_progress_bar = false")
        duckdb.execute(f"COPY ({recipe}) TO '{path}.part' (FORMAT parquet)")
        os.rename(f"{path}.part", path)
    return path


def label(query: Toml) -> str:
    return f"{query['kind']}: {query['name']}"


def right_answers(workload: Toml, parquet: Path) -> dict[str, Rows]:
    """DuckDB's answers from the file itself. A query that is `furl_only` has a function that DuckDB lacks."""
    db = duckdb.connect()
    db.execute(f"SET enable_progress_bar = false; CREATE VIEW {workload['table']} AS FROM '{parquet}'")
    db.execute(workload["setup"].get("reference", ""))
    texts = {label(query): query["duckdb" if query.get("furl_only") else "sql"] for query in workload["query"]}
    return {name: db.execute(exact(text)).fetchall() for name, text in texts.items()}


def measure(kind: type[Engine], workload: Toml, parquet: Path, answers: dict[str, Rows]) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        engine = kind(workload, folder)
        load = seconds(lambda: engine.load(parquet))
        figures = {"load s": load, "load+compact s": load + seconds(engine.compact), "disk MB": engine.size() / 1e6}
        if isinstance(engine, RustApi):
            figures["peak memory MB"] = engine.peak_bytes / 1e6
        for query in workload["query"]:
            if (rows := engine.rows(query)) is None:
                print(f"not timed: {engine.name} cannot express {query['name']}")
                continue
            wrong = difference(rows, answers[label(query)], query.get("approximate", False))
            if wrong and engine.name in OURS:
                raise SystemExit(f"{engine.name} is wrong on {query['name']}: {wrong}")
            if wrong:
                print(f"not timed: {engine.name} is wrong on {query['name']}: {wrong}")
                continue
            figures[f"{label(query)} ms"] = engine.latency(query) * 1e3
        engine.close()
    if "base" in workload:
        return {metric: figure for metric, figure in figures.items() if ":" in metric}
    with tempfile.TemporaryDirectory() as folder:
        engine = kind(workload, folder)
        if not isinstance(engine, Furl):
            figures["commit of 10k rows ms"] = engine.commit_seconds(parquet) * 1e3
        engine.close()
    return figures


def leads(results: Results) -> Results:
    """For each comparison that the results allow, the best peer's figures over furl's. Above 1, furl is ahead."""
    ratios: Results = {}
    for title, (ours, names) in COMPARISONS.items():
        peers = [results[name] for name in names if name in results]
        if ours in results and peers:
            ratios[title] = {
                metric: min(theirs) / figure
                for metric, figure in results[ours].items()
                if (theirs := [figures[metric] for figures in peers if metric in figures])
            }
    return ratios


def print_table(results: Results) -> None:
    ratios = leads(results)
    print(f"{'':34}" + "".join(f"{name:>17}" for name in results | ratios))
    for metric in dict.fromkeys(m for figures in results.values() for m in figures):
        cells = "".join(f"{f[metric]:17.3f}" if metric in f else f"{'-':>17}" for f in results.values())
        cells += "".join(f"{lead[metric]:16.2f}x" if metric in lead else f"{'-':>17}" for lead in ratios.values())
        print(f"{metric:34}{cells}")


def main() -> None:
    available = [name for name in ENGINES if name not in PROGRAMS or PROGRAMS[name] in os.environ]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", type=Path, help="a workload's TOML file")
    parser.add_argument("--rows", type=int, help="default: the workload's own")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--engines", nargs="*", choices=ENGINES, help="none: only generate the data", default=available)
    parser.add_argument("--json", type=Path, help="also write the figures here")
    args = parser.parse_args()

    workload = tomllib.loads(args.workload.read_text())
    engines = args.engines
    if base := workload.get("base"):
        # Other queries on the rows of another workload, in SQL only.
        workload = tomllib.loads(args.workload.with_name(base).read_text()) | workload
    if base or "api" not in workload:
        engines = [name for name in engines if not issubclass(ENGINES[name], RustApi)]
    parquet = dataset(workload, args.rows or workload["rows"], args.seed)
    workload |= {"path": str(args.workload), "parquet": str(parquet)}
    print(f"data: {parquet}")
    if not engines:
        return
    answers = right_answers(workload, parquet)
    results = {name: measure(ENGINES[name], workload, parquet, answers) for name in engines}
    print_table(results)
    if args.json:
        args.json.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
