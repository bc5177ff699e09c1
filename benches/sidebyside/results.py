"""A row's runs, and what follows from them."""

from __future__ import annotations

from dataclasses import dataclass, field
from statistics import geometric_mean, median

from .methods import Sample
from .workload import Figure, Row


@dataclass
class Result:
    row: Row
    # By column. A column with an invalid run has a fault and no runs.
    runs: dict[str, list[Sample]] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)

    def median(self, column: str, figure: Figure) -> float | None:
        values = [run[figure.key] for run in self.runs.get(column, []) if figure.key in run]
        return median(values) if values else None

    def figures(self) -> dict[str, float]:
        """The figure that the row compares, for each column that has it."""
        medians = {column: self.median(column, self.row.figure) for column in self.runs}
        return {column: value for column, value in medians.items() if value is not None}

    def best_rival(self) -> str | None:
        figures, row = self.figures(), self.row
        rivals = [name for name in row.rivals or row.peers or ["control"] if name in figures]
        best = max if row.figure is Figure.RATE else min
        return best(rivals, key=figures.__getitem__) if rivals else None

    def ratio(self) -> float | None:
        """How many times better than its best rival larder is."""
        figures = self.figures()
        ours, theirs = figures.get("larder"), figures.get(self.best_rival() or "")
        if ours is None or theirs is None or min(ours, theirs) <= 0:
            return None
        return ours / theirs if self.row.figure is Figure.RATE else theirs / ours

    def meets_target(self) -> bool | None:
        if self.row.limit is not None:
            ours = self.figures().get("larder")
            return None if ours is None else ours <= self.row.limit
        ratio = self.ratio()
        return None if ratio is None else ratio >= self.row.target


def means(results: list[Result]) -> dict[str, tuple[float, list[str]]]:
    """The geometric mean of the ratios in each group of rows, and the rows that it covers."""
    groups = {
        "headline": [result for result in results if result.row.headline],
        "speed": [result for result in results if is_speed_against_peers(result.row)],
    }
    ratios = {
        name: {result.row.name: ratio for result in group if (ratio := result.ratio())}
        for name, group in groups.items()
    }
    return {name: (geometric_mean(by.values()), list(by)) for name, by in ratios.items() if by}


def is_speed_against_peers(row: Row) -> bool:
    return row.limit is None and bool(row.peers) and row.figure is not Figure.SECONDS
