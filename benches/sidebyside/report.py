"""Results as Markdown tables and as JSON."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Mapping

from .fleet import SERVERS
from .results import Result, means
from .workload import GB, HAPROXY, Figure


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.1f}" if value >= 1 else f"{value:.2f}"


def markdown(results: list[Result], in_full: bool) -> str:
    tables = [
        main_table(results),
        side_table(
            "MB a second / ms of CPU a GB on the server's core + the client's", results, bulk
        ),
    ]
    if in_full:
        tables += [
            side_table("Requests a second / p99 in ms", results, rate_and_latency),
            side_table("Share of the misses that was stored", results, stored),
            side_table("Share of the body that was read from the disk", results, from_disk),
        ]
    notes = [
        f"Geometric mean of {len(rows)} {name} rows: {mean:.2f}x ({', '.join(rows)})"
        for name, (mean, rows) in means(results).items()
    ]
    notes += [
        f"Invalid: {result.row.name}, {column}: {fault}"
        for result in results
        for column, fault in result.faults.items()
    ]
    return "\n\n".join([*filter(None, tables), *notes])


def columns_of(results: list[Result]) -> list[str]:
    used = {column for result in results for column in (*result.runs, *result.faults)}
    return [name for name in (*SERVERS, "control", "disk") if name in used]


def main_table(results: list[Result]) -> str:
    columns = columns_of(results)
    has_old = "larder-old" in columns
    lines = [["Row", "Workload", "Unit", *columns, "Ratio", "Target", *["Against old"] * has_old]]
    for result in results:
        row, ratio = result.row, result.ratio()
        cells = [figure_with_spread(result, name) for name in columns]
        cells += [f"{ratio:.2f}x {result.best_rival()}" if ratio else "", verdict(result)]
        if has_old:
            cells.append(f"{gain:.2f}x" if (gain := result.against("larder-old")) else "")
        lines.append([row.name, row.title, row.figure.value, *cells])
    return table(lines)


def figure_with_spread(result: Result, column: str) -> str:
    figure, spread = result.figures().get(column), result.spread(column)
    if figure is None:
        return "invalid" if column in result.faults else ""
    return number(figure) + ("" if spread is None else f" ±{spread:.0%}")


def verdict(result: Result) -> str:
    row = result.row
    target = f"{row.target:g}x" if row.limit is None else f"at most {row.limit:g}"
    if row.condition:
        target = f"{target} and {row.condition.value}" if row.target else row.condition.value
    if not result.is_valid():
        return f"{target}, **invalid**"
    words = {True: ", met", False: ", **missed**", None: ""}
    target += words[result.meets_target()]
    if ratio := result.against(HAPROXY):
        wanted = row.haproxy_target
        target += f"; {ratio:.2f}x HAProxy of {wanted:g}x{words[ratio >= wanted]}"
    return target


def side_table(title: str, results: list[Result], cell: Callable[[Result, str], str]) -> str:
    """Of the rows and columns that have anything to show."""
    columns = [name for name in columns_of(results) if any(cell(it, name) for it in results)]
    lines = [[result.row.name, *(cell(result, name) for name in columns)] for result in results]
    return table([[title, *columns], *(line for line in lines if any(line[1:]))]) if columns else ""


def rate_and_latency(result: Result, column: str) -> str:
    if result.row.load.volume:
        return ""
    medians = (result.median(column, figure.key) for figure in (Figure.RATE, Figure.P99))
    return " / ".join(number(value) for value in medians if value)


def bulk(result: Result, column: str) -> str:
    keys = (Figure.BYTES.key, "server_core", "client_core")
    rate, server, client = (result.median(column, key) for key in keys)
    if not result.row.load.volume or rate is None or server is None or client is None:
        return ""
    to_ms_a_gb = GB / result.row.objects[0].size / 1000
    return f"{number(rate)} / {number(server * to_ms_a_gb)} + {number(client * to_ms_a_gb)}"


def stored(result: Result, column: str) -> str:
    share = result.stored_share(column)
    # Rounded down, so that 100% means all.
    return "" if share is None else f"{math.floor(share * 1000) / 10:g}%"


def from_disk(result: Result, column: str) -> str:
    share = result.median(column, "disk_share")
    return "" if share is None else f"{share:.0%}"


def table(lines: list[list[str]]) -> str:
    ruled = [lines[0], ["---"] * len(lines[0]), *lines[1:]]
    widths = [max(map(len, column)) for column in zip(*ruled, strict=True)]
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
            "against_old": result.against("larder-old"),
            "against_haproxy": result.against(HAPROXY),
            "met": result.meets_target(),
            "runs": result.runs,
            "faults": result.faults,
        }
        for result in results
    ]
    overall = {name: {"ratio": mean, "rows": rows} for name, (mean, rows) in means(results).items()}
    return json.dumps({**circumstances, "geometric_means": overall, "rows": rows}, indent=1) + "\n"
