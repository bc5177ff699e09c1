"""The command line."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from . import __doc__ as method
from .fleet import SERVERS
from .methods import Pace
from .rows import ROWS
from .workload import Row

PROJECT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Options:
    rows: list[Row]
    servers: list[str]
    pace: Pace
    larder: str | None
    new_nginx: str | None
    perf: bool
    directory: Path
    output: Path


def parse() -> Options:
    listing = "\n".join(f"  {row.name:17}{row.title}" for row in ROWS)
    parser = argparse.ArgumentParser(
        prog="benches/run",
        description=method,
        epilog=f"rows:\n{listing}\n\nservers: {', '.join(SERVERS)}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    row_names = ["headline", *(row.name for row in ROWS)]
    add("--rows", type=names(row_names), metavar="A,B", help="only these; `headline` is a group")
    add("--servers", type=names(SERVERS), metavar="A,B", help="only these")
    add("--seconds", type=int, default=1, help="the length of a run (default: 1)")
    add("--runs", type=int, default=3, help="runs to take the median of (default: 3)")
    add("--scale", type=float, default=1, help="shrinks the sets, to try the benchmark itself")
    add("--larder", metavar="PATH", help="the binary (default: build it for release)")
    add("--new-nginx", metavar="PATH", help="a second nginx, for the nginx-new servers")
    add("--perf", action="store_true", help="also profile larder on each row, to ROW.perf")
    add(
        "--directory", type=Path, default="/var/tmp", help="for the caches: a real disk, 25 GB free"
    )
    add("--output", type=Path, default=PROJECT / "target/bench", help="for the JSON and the chart")
    given = parser.parse_args()
    if min(given.seconds, given.runs, given.scale) <= 0:
        parser.error("--seconds, --runs and --scale must be positive")
    usable = [name for name in SERVERS if given.new_nginx or "-new" not in name]
    servers = [name for name in SERVERS if name in (given.servers or usable)]
    if not set(servers) <= set(usable):
        sys.exit("the nginx-new servers need --new-nginx")
    wanted = given.rows or row_names
    return Options(
        [row for row in ROWS if row.name in wanted or (row.headline and "headline" in wanted)],
        servers,
        Pace(given.seconds, given.runs, given.scale),
        given.larder,
        given.new_nginx,
        given.perf,
        given.directory,
        given.output,
    )


def names(known: Iterable[str]) -> Callable[[str], list[str]]:
    def split(text: str) -> list[str]:
        if unknown := [name for name in text.split(",") if name not in known]:
            raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(known)}")
        return text.split(",")

    return split
