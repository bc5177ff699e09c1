"""Results as Markdown tables and as JSON."""

from __future__ import annotations

import json
from collections.abc import Mapping

from .fleet import SERVERS
from .results import Result, means
from .workload import Figure


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 1 else f"{value:.2f}"


def markdown(results: list[Result]) -> str:
    used = {column for result in results for column in (*result.runs, *result.faults)}
    columns = [name for name in (*SERVERS, "control") if name in used]
    main = [["Row", "Workload", "Unit", *columns, "Ratio", "Target"]]
    beside = [["Requests a second / p99 in ms", *columns]]
    for result in results:
        row, figures, ratio = result.row, result.figures(), result.ratio()
        cells = [
            number(figures[name]) if name in figures else "invalid" if name in result.faults else ""
            for name in columns
        ]
        target = f"{row.target:g}x" if row.limit is None else f"at most {row.limit:g}"
        verdict = {True: ", met", False: ", MISSED", None: ""}[result.meets_target()]
        against = f"{ratio:.2f}x {result.best_rival()}" if ratio else ""
        main.append([row.name, row.title, row.figure.value, *cells, against, target + verdict])
        if any(rates := [rate_and_latency(result, name) for name in columns]):
            beside.append([row.name, *rates])
    notes = [
        f"Geometric mean of {len(rows)} {name} rows: {mean:.2f}x ({', '.join(rows)})"
        for name, (mean, rows) in means(results).items()
    ]
    notes += [
        f"Invalid: {result.row.name}, {column}: {fault}"
        for result in results
        for column, fault in result.faults.items()
    ]
    return "\n\n".join([table(main), table(beside), *notes])


def rate_and_latency(result: Result, column: str) -> str:
    medians = (result.median(column, figure) for figure in (Figure.RATE, Figure.P99))
    return " / ".join(number(value) for value in medians if value)


def table(lines: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    ruled = [lines[0], ["-" * width for width in widths], *lines[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in ruled)


def as_json(results: list[Result], circumstances: Mapping[str, object]) -> str:
    rows = [
        {
            "name": result.row.name,
            "title": result.row.title,
            "unit": result.row.figure.value,
            "figures": result.figures(),
            "best_rival": result.best_rival(),
            "ratio": result.ratio(),
            "target": result.row.target if result.row.limit is None else None,
            "limit": result.row.limit,
            "met": result.meets_target(),
            "runs": result.runs,
            "faults": result.faults,
        }
        for result in results
    ]
    overall = {name: {"ratio": mean, "rows": rows} for name, (mean, rows) in means(results).items()}
    return json.dumps({**circumstances, "geometric_means": overall, "rows": rows}, indent=1) + "\n"
