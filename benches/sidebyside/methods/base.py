"""The steps that methods share."""

from __future__ import annotations

import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from itertools import cycle, islice

from ..clients import Traffic, drive, drive_all
from ..machine import Invalid, core_times
from ..origin import Origin
from ..probe import connect, exchange, has_body
from ..servers.base import Server
from ..workload import MB, Figure, Load, Objects, Request, Row

# A fill is repeated until it no longer reaches the origin, at most this often.
FILL_PASSES = 6
# Time for batched writes to reach their files.
SETTLE = 0.5
# A run is stalled if the two cores together worked, or waited for the disk, for less of it.
LEAST_OCCUPIED = 0.5

# A run's figures, by `Figure.key`, and whatever else is worth keeping.
Sample = dict[str, float]


@dataclass(frozen=True)
class Pace:
    seconds: int
    runs: int
    # Multiplies the number of objects in every set.
    scale: float


class Method(ABC):
    # Whether a second run on the same server means anything.
    is_repeatable = True
    # Whether a run can be made again and again, until the server is at its best.
    warms_up = False

    def __init__(self, row: Row, origin: Origin, pace: Pace) -> None:
        self.row = row
        self.origin = origin
        self.pace = pace
        self.seconds = pace.seconds * row.stretch
        self.objects = [objects.scaled(pace.scale) for objects in row.objects]

    @abstractmethod
    def prepare(self, server: Server) -> None:
        """Brings the server to the state that the row is about."""

    @abstractmethod
    def run(self, server: Server, index: int) -> Sample:
        """Raises `Invalid` unless the run was what the row claims."""

    def floor(self, server: Server) -> Sample:
        """The same bytes over the same sockets, from the canned server."""
        plan = self.objects[0].requests()
        self.check_answer(server, plan[0])
        return self.measure(server, lambda: self.play(server, plan, once=False))

    def reference(self) -> dict[str, Sample]:
        """A run for each column that is no server's."""
        return {}

    def share(self, requests: list[Request], index: int) -> list[Request]:
        """The part that belongs to one run, for requests that may be made only once."""
        return requests[index :: self.pace.runs]

    def send_all(self, server: Server, requests: list[Request]) -> int:
        """Gives how many of them reached the origin."""
        before = self.origin.requests()
        # Few at a time: a crowd at a large object that is not yet stored is another test.
        drive_all(server, Load(connections=32), requests)
        fetched = self.origin.requests() - before
        if fetched:
            server.last_fill = time.monotonic()
        return fetched

    def play(self, server: Server, plan: list[Request], once: bool) -> Traffic:
        """One run's traffic: the row's volume if it has one, or else its time."""
        load = self.row.load
        if not load.volume:
            return drive(server, load, plan, self.seconds, once)
        if not once:
            count = max(1, round(load.volume * self.pace.scale / plan[0].size))
            plan = list(islice(cycle(plan), count))
        return drive_all(server, load, plan)

    def hold(self, server: Server, objects: Objects) -> None:
        """Fills the server with the set, unless an earlier row has."""
        if objects in server.held:
            return
        requests = objects.requests()
        if all(self.send_all(server, requests) for _ in range(FILL_PASSES)):
            raise Invalid(f"still not all hits after {FILL_PASSES} passes")
        server.held.add(objects)
        os.sync()

    def check_answer(
        self, server: Server, request: Request, status: int = 200, start: int = 0
    ) -> None:
        """Looks at every byte of one answer of the kind that the run gets."""
        load, file = self.row.load, self.origin.file(self.objects[0].size)
        tls = (server.tls_port, server.around.certificate)
        with (
            closing(connect(server.port) if load.protocol == "http" else connect(*tls)) as link,
            exchange(link, request.path, [*load.headers, request.header]) as response,
        ):
            if response.status != status or not has_body(response, file, start, request.size):
                raise Invalid(f"{request} got a {response.status} with the wrong bytes")

    def measure(self, server: Server, client: Callable[[], Traffic], fills: bool = False) -> Sample:
        """With `fills`, the writes that the server and the kernel have put off count too."""
        processes, fetched = server.processes, self.origin.requests()
        used, read, before = processes.cpu_seconds(), processes.bytes_from_disk(), core_times()
        traffic = client()
        spent = [now - then for now, then in zip(core_times(), before, strict=True)]
        occupied = sum(core.busy + core.awaiting_disk for core in spent) / traffic.seconds
        if occupied < LEAST_OCCUPIED and not self.row.load.pause_ms:
            raise Invalid(f"stalled: cores and disk were idle for {1 - occupied:.0%} of the run")
        if fills:
            time.sleep(SETTLE)
            os.sync()
            spent = [now - then for now, then in zip(core_times(), before, strict=True)]
        used, read = processes.cpu_seconds() - used, processes.bytes_from_disk() - read
        return {
            Figure.CPU.key: used * 1e6 / traffic.requests,
            Figure.RATE.key: traffic.requests / traffic.seconds,
            Figure.BYTES.key: traffic.volume / MB / traffic.seconds,
            Figure.P99.key: traffic.p99_ms,
            "server_core": spent[0].busy * 1e6 / traffic.requests,
            "client_core": spent[1].busy * 1e6 / traffic.requests,
            "requests": traffic.requests,
            "origin_requests": self.origin.requests() - fetched,
            "disk_bytes": read,
        }


def require_hits(sample: Sample) -> Sample:
    if sample["origin_requests"]:
        raise Invalid(f"{sample['origin_requests']} of {sample['requests']} hits were misses")
    return sample


def require_misses(sample: Sample) -> Sample:
    if sample["origin_requests"] < sample["requests"]:
        raise Invalid(f"only {sample['origin_requests']} of {sample['requests']} were fetched")
    return sample
