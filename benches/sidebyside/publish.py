"""Puts a run's tables and chart into the manual."""

import re
from pathlib import Path

from .chart import chart
from .machine import Invalid
from .report import markdown
from .results import Result

START, END = "<!-- benches/run --publish writes from here -->", "<!-- to here -->"


def publish(results: list[Result], docs: Path) -> None:
    page = docs / "performance.md"
    before, _, rest = page.read_text().partition(START)
    _, found, after = rest.partition(END)
    if not found:
        raise Invalid(f"{page} lacks the lines {START} and {END}")
    unpadded = re.sub(" {2,}", " ", markdown(results, in_full=False))
    page.write_text(f"{before}{START}\n\n{unpadded}\n\n{END}{after}")
    (docs / "performance.svg").write_text(chart(results))
