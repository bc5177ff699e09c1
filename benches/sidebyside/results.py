"""A row's runs, and what follows from them."""

from __future__ import annotations

from dataclasses import dataclass, field
from statistics import fmean, geometric_mean, median

from .methods import Sample
from .workload import HAPROXY, Condition, Figure, Row

# Rates this close are within the spread of their runs.
LEVEL = 0.95


@dataclass
class Result:
    row: Row
    # By column. A column with an invalid run has a fault and no runs.
    runs: dict[str, list[Sample]] = field(default_factory=dict)
    faults: dict[str, str] = field(default_factory=dict)

    def values(self, column: str, key: str) -> list[float]:
        return [run[key] for run in self.runs.get(column, []) if key in run]

    def median(self, column: str, key: str) -> float | None:
        values = self.values(column, key)
        return median(values) if values else None

    def figures(self, figure: Figure | None = None) -> dict[str, float]:
        """By default the figure that the row compares, for each column that has it."""
        figure = figure or self.row.figure
        summary = max if figure is Figure.SLOWEST else median
        values = {column: self.values(column, figure.key) for column in self.runs}
        return {column: summary(runs) for column, runs in values.items() if runs}

    def spread(self, column: str) -> float | None:
        """Half the distance between its best and worst runs, as a share of their median."""
        runs = self.values(column, self.row.figure.key)
        return (max(runs) - min(runs)) / 2 / median(runs) if len(runs) > 1 and any(runs) else None

    def stored_share(self, column: str) -> float | None:
        shares = self.values(column, "stored_share")
        return fmean(shares) if shares else None

    def rivals(self) -> tuple[str, ...]:
        return self.row.rivals or self.row.peers or ("control",)

    def is_valid(self) -> bool:
        """A rival with no figure might have been the best."""
        return not self.faults.keys() & {"larder", HAPROXY, *self.rivals()}

    def against(self, column: str, figure: Figure | None = None) -> float | None:
        """How many times better than that column larder is."""
        figures = self.figures(figure)
        ours, theirs = figures.get("larder", 0), figures.get(column, 0)
        return (figure or self.row.figure).advantage(ours, theirs) if ours and theirs else None

    def best_rival(self) -> str | None:
        ratios = {name: ratio for name in self.rivals() if (ratio := self.against(name))}
        return min(ratios, key=ratios.__getitem__) if ratios and self.is_valid() else None

    def ratio(self) -> float | None:
        return self.against(self.best_rival() or "")

    def meets_condition(self) -> bool:
        match self.row.condition:
            case Condition.ALL_STORED:
                return self.stored_share("larder") == 1
            case Condition.LEVEL_IN_BYTES:
                ratios = (self.against(name, Figure.BYTES) for name in self.rivals())
                return all(ratio >= LEVEL for ratio in ratios if ratio)
            case Condition.FROM_MEMORY:
                return max(self.values("larder", "disk_share")) < 0.01
            case None:
                return True

    def meets_target(self) -> bool | None:
        if self.row.limit is not None:
            ours = self.figures().get("larder")
            return None if ours is None else ours <= self.row.limit and self.meets_condition()
        if not self.row.target:
            return self.meets_condition() if self.runs.get("larder") else None
        ratio = self.ratio()
        return None if ratio is None else ratio >= self.row.target and self.meets_condition()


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
