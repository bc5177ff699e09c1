"""The command line."""

from __future__ import annotations

import argparse
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from . import __doc__ as method
from .file_rows import download_rows, file_rows, slow_disk_rows
from .fleet import SERVERS
from .methods import Pace
from .rows import SMALL_ROWS
from .workload import GB, KB, MB, Row

PROJECT = Path(__file__).resolve().parents[2]
ROWS_HELP = """names, patterns such as 'miss-*', and groups: `headline`; `main`, the rows of the
    manual; `files`, the rows for each size; `all` (default: main)"""
# The group `main` is these and the headline rows.
MAIN = (
    *("idle", "idle-connection", "pool-1k", "uncacheable", "tls-1k", "h2-1k", "ranges"),
    *("admitted", "auth-request", "compressed", "saturated", "hit-100k", "cold-100k", "hit-20m"),
    *("*-1500k-tls", "download-*"),
)
SIZE_HELP = "one more size for the rows of `files`, such as 3300k or 70m; may be repeated"


@dataclass(frozen=True)
class Options:
    rows: list[Row]
    servers: list[str]
    pace: Pace
    larder: str | None
    old_larder: str | None
    new_nginx: str | None
    perf: bool
    publish: bool
    directory: Path
    output: Path


def parse() -> Options:
    listing = "\n".join(f"  {row.name:17}{row.title}" for row in all_rows([], 1))
    parser = argparse.ArgumentParser(
        prog="benches/run",
        description=method,
        epilog=f"rows:\n{listing}\n\nservers: {', '.join(SERVERS)}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--rows", default="main", metavar="A,B", help=ROWS_HELP)
    add("--size", type=size, action="append", default=[], help=SIZE_HELP)
    add("--servers", type=names(SERVERS), metavar="A,B", help="only these")
    add("--seconds", type=int, default=1, help="the length of a run (default: 1)")
    add("--runs", type=int, default=3, help="runs to take the median of (default: 3)")
    add("--scale", type=float, default=1, help="shrinks the sets, to try the benchmark itself")
    add("--larder", metavar="PATH", help="the binary (default: build it for release)")
    add("--old-larder", metavar="PATH", help="a second binary, which takes turns with the first")
    add("--new-nginx", metavar="PATH", help="a second nginx, for the nginx-new servers")
    add("--perf", action="store_true", help="also profile larder on each row, to ROW.perf")
    add(
        "--directory", type=Path, default="/var/tmp", help="for the caches: a real disk, 40 GB free"
    )
    add("--output", type=Path, default=PROJECT / "target/bench", help="for the JSON and the chart")
    add("--publish", action="store_true", help="also rewrite docs/performance.md and its chart")
    given = parser.parse_args()
    if min(given.seconds, given.runs, given.scale) <= 0:
        parser.error("--seconds, --runs and --scale must be positive")
    absent = {"-new": not given.new_nginx, "-old": not given.old_larder}
    usable = [name for name in SERVERS if not any(absent[end] for end in absent if end in name)]
    servers = [name for name in SERVERS if name in (given.servers or usable)]
    if not set(servers) <= set(usable):
        parser.error("the nginx-new servers need --new-nginx, and larder-old needs --old-larder")
    if given.publish and given.scale != 1:
        parser.error("--publish is for a run at full scale")
    rows, words = all_rows(given.size, given.runs + given.perf), given.rows.split(",")
    for word in words:
        if not any(is_chosen(row, word) for row in rows):
            parser.error(f"--rows: {word!r} matches no row; --help lists them")
    return Options(
        [row for row in rows if any(is_chosen(row, word) for word in words)],
        servers,
        Pace(given.seconds, given.runs, given.scale),
        given.larder,
        given.old_larder,
        given.new_nginx,
        given.perf,
        given.publish,
        given.directory,
        given.output,
    )


def all_rows(sizes: list[int], runs: int) -> list[Row]:
    return [*SMALL_ROWS, *file_rows(sizes, runs), *download_rows(runs), *slow_disk_rows(runs)]


def is_chosen(row: Row, word: str) -> bool:
    groups = {
        "all": True,
        "main": row.headline or any(fnmatchcase(row.name, name) for name in MAIN),
        "headline": row.headline,
        "files": bool(row.load.volume) and not row.load.nth,
    }
    return groups.get(word, fnmatchcase(row.name, word))


def size(text: str) -> int:
    if not (match := re.fullmatch(r"(\d+)([kmg]?)", text.lower())):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number with k, m or g")
    count = int(match[1]) * {"": 1, "k": KB, "m": MB, "g": GB}[match[2]]
    if not 10 * KB <= count <= GB:
        raise argparse.ArgumentTypeError(f"{text} is not between 10k and 1g")
    return count


def names(known: Iterable[str]) -> Callable[[str], list[str]]:
    def split(text: str) -> list[str]:
        if unknown := [name for name in text.split(",") if name not in known]:
            raise argparse.ArgumentTypeError(f"{unknown[0]!r} is not one of {', '.join(known)}")
        return text.split(",")

    return split
