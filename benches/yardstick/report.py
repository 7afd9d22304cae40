#!/usr/bin/env python3
"""Writes the figures that `compare.py --json` saved into docs/performance.md, and draws docs/performance.svg."""

import argparse
import json
import math
import re
from html import escape
from pathlib import Path

from compare import COMPARISONS, Results, leads

DOCS = Path(__file__).resolve().parents[2] / "docs"
TITLES = {"furl-api": "Rust API", "furl": "program"}
COLOURS = dict(zip(COMPARISONS, ["#0b6bcb", "#e08a00", "#8a8a8a"], strict=True))
LEFT, WIDTH, TOP, ROW = 210, 560, 62, 15
LEAST, MOST = 0.25, 256.0


def figure(value: float | None) -> str:
    """Three significant digits."""
    return "" if value is None else f"{value:.{max(0, 2 - math.floor(math.log10(value)))}f}"


def table(results: Results) -> str:
    ratios = leads(results)
    header = ["", *(TITLES.get(name, name) for name in results), *ratios]
    lines = [header, ["---", *["--:"] * (len(header) - 1)]]
    for metric in dict.fromkeys(metric for figures in results.values() for metric in figures):
        cells = [figure(figures.get(metric)) for figures in results.values()]
        cells += [f"**{figure(lead[metric])}x**" if metric in lead else "" for lead in ratios.values()]
        lines.append([metric, *cells])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def across(ratio: float) -> float:
    return LEFT + WIDTH * math.log(min(max(ratio, LEAST), MOST) / LEAST) / math.log(MOST / LEAST)


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{escape(words)}</text>'


def chart(workloads: dict[str, Results]) -> str:
    """A dot for each row and interface, on a logarithmic scale of the best peer's figure over furl's."""
    marks, y = [], TOP
    for workload, results in workloads.items():
        y += ROW // 2
        marks.append(text(8, y + 4, workload, 'font-weight="bold"'))
        ratios = leads(results)
        for metric in dict.fromkeys(metric for lead in ratios.values() for metric in lead):
            marks.append(text(LEFT - 8, y + 4, re.sub(r"^\w+: | \w+$", "", metric), 'text-anchor="end"'))
            marks.append(f'<path d="M{LEFT} {y}h{WIDTH}" stroke="#eee"/>')
            dots = ((across(lead[metric]), COLOURS[name]) for name, lead in ratios.items() if metric in lead)
            marks += [f'<circle cx="{x:.1f}" cy="{y}" r="4" fill="{colour}" opacity=".85"/>' for x, colour in dots]
            y += ROW
    caption = "Best peer's time or bytes over furl's. Right of the black line, furl is ahead."
    frame = [text(8, 18, caption), text(8, 32, "A dot at an end lies beyond it.")]
    for at, (name, colour) in enumerate(COLOURS.items()):
        frame.append(f'<circle cx="{490 + 95 * at}" cy="14" r="4" fill="{colour}"/>')
        frame.append(text(498 + 95 * at, 18, name))
    for ratio in (2.0**power for power in range(-2, 9)):
        frame.append(f'<path d="M{across(ratio):.0f} {TOP - 8}V{y}" stroke="{"#000" if ratio == 1 else "#ccc"}"/>')
        frame.append(text(across(ratio), TOP - 14, f"{ratio:g}x", 'text-anchor="middle"'))
    size = f'width="{LEFT + WIDTH + 24}" height="{y + 8}"'
    start = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="11">'
    return "\n".join([start, f'<rect {size} fill="#fff"/>', *frame, *marks, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("figures", type=Path, nargs="+", help="one JSON file for each workload, named after it")
    workloads = {path.stem: json.loads(path.read_text()) for path in parser.parse_args().figures}
    page = (DOCS / "performance.md").read_text()
    for workload, results in workloads.items():
        before, start, rest = page.partition(f"<!-- {workload} -->\n")
        if not start:
            raise SystemExit(f"docs/performance.md has no <!-- {workload} --> to put the table under")
        page = before + start + table(results) + "\n" + re.sub(r"\A(\|.*\n)*", "", rest)
    (DOCS / "performance.md").write_text(page)
    (DOCS / "performance.svg").write_text(chart(workloads))


if __name__ == "__main__":
    main()
