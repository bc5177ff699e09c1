"""One row: the servers take turns, so that the machine's drift falls on all alike."""

from __future__ import annotations

import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from .fleet import Entrant, Fleet
from .machine import DEADLINE, Invalid
from .methods import METHODS, Method, Pace, Sample
from .origin import Origin
from .report import number
from .results import Result
from .servers.base import Server
from .workload import FLOOR, Row

# A server is warm once a run is no more than this many times better than the best before it.
STEADY = 1.05
WARMING_RUNS = 8


def run_row(
    row: Row,
    entrants: dict[str, Entrant],
    fleet: Fleet,
    origin: Origin,
    pace: Pace,
    profile: Path | None,
) -> Result:
    """With `profile`, larder has one more run, under perf, which does not count."""
    started = time.monotonic()
    method = METHODS[row.method](row, origin, replace(pace, runs=pace.runs + bool(profile)))
    servers = {column: fleet.get(entrant) for column, entrant in entrants.items()}
    result = Result(row)

    @contextmanager
    def attempt(column: str) -> Iterator[None]:
        try:
            yield
        except Invalid as fault:
            result.runs.pop(column, None)
            result.faults[column] = str(fault)

    # All of them first: asking one whether it is up would spoil the origin's count for another.
    for column, server in servers.items():
        with attempt(column):
            server.await_ready()
            result.runs[column] = []
    for column in [it for it in result.runs if it != FLOOR]:
        with attempt(column):
            method.prepare(servers[column])
    for index in range(pace.runs if method.is_repeatable else 1):
        # A reference, such as the disk, has runs and no server.
        for column in [it for it in result.runs if it in servers]:
            with attempt(column):
                server, is_cold = servers[column], index == 0 and method.warms_up
                if column == FLOOR:
                    sample = method.floor(server)
                elif is_cold:
                    sample = first_steady_run(method, server)
                else:
                    sample = method.run(server, index)
                result.runs[column].append(sample)
        for column, sample in method.reference().items():
            result.runs.setdefault(column, []).append(sample)
    if profile and method.is_repeatable and "larder" in result.runs:
        with attempt("larder"), profiling(servers["larder"], profile):
            method.run(servers["larder"], pace.runs)

    figures = [f"{column} {number(value)}" for column, value in result.figures().items()]
    faults = [f"{column} INVALID ({fault})" for column, fault in result.faults.items()]
    took = time.monotonic() - started
    print(f"{row.name} ({took:.0f} s): {', '.join(figures + faults)}", file=sys.stderr)
    return result


def first_steady_run(method: Method, server: Server) -> Sample:
    figure = method.row.figure
    best = method.run(server, 0)
    for _ in range(WARMING_RUNS):
        sample = method.run(server, 0)
        if figure.advantage(sample[figure.key], best[figure.key]) <= STEADY:
            return sample
        best = sample
    raise Invalid(f"still getting faster after {WARMING_RUNS} runs")


@contextmanager
def profiling(server: Server, output: Path) -> Iterator[None]:
    process = str(server.processes.leader.pid)
    perf = subprocess.Popen(
        ["perf", "record", "-q", "-g", "-F", "9999", "-o", output, "-p", process]
    )
    try:
        # Time to attach.
        time.sleep(0.5)
        yield
    finally:
        perf.send_signal(signal.SIGINT)
        perf.wait(DEADLINE)
    print(f"perf report --no-children -i {output}", file=sys.stderr)
