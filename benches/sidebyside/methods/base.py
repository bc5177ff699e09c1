"""The steps that methods share."""

from __future__ import annotations

import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

from ..clients import Traffic, drive
from ..machine import DEADLINE, Invalid
from ..origin import Origin
from ..probe import ask, connect
from ..servers.base import Server
from ..workload import Figure, Load, Objects, Request, Row

# A fill is repeated until it no longer reaches the origin, at most this often.
FILL_PASSES = 6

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

    def share(self, requests: list[Request], index: int) -> list[Request]:
        """The part that belongs to one run, for requests that may be made only once."""
        return requests[index :: self.pace.runs]

    def send_all(self, server: Server, requests: list[Request]) -> int:
        """Gives how many of them reached the origin."""
        before = self.origin.requests()
        # Few at a time: a crowd at a large object that is not yet stored is another test.
        load = Load(connections=32)
        if drive(server, load, requests, DEADLINE, once=True).requests != len(requests):
            raise Invalid("a fill did not finish in time")
        return self.origin.requests() - before

    def hold(self, server: Server, objects: Objects) -> None:
        """Fills the server with the set, unless an earlier row has."""
        if objects in server.held:
            return
        requests = objects.requests()
        if all(self.send_all(server, requests) for _ in range(FILL_PASSES)):
            raise Invalid(f"still not all hits after {FILL_PASSES} passes")
        server.held.add(objects)
        os.sync()

    def check_answer(self, server: Server, request: Request, status: int, body: bytes) -> None:
        """Looks closely at one answer of the kind that the run gets."""
        load = self.row.load
        tls = (server.tls_port, server.around.certificate)
        with closing(connect(server.port) if load.protocol == "http" else connect(*tls)) as link:
            response, received = ask(link, request.path, [*load.headers, request.header])
        if response.status != status or received != body:
            raise Invalid(f"{request} got a {response.status} with {len(received)} wrong bytes")

    def measure(self, server: Server, client: Callable[[], Traffic], settle: float = 0) -> Sample:
        """`settle` is time for work that the server has put off, which counts too."""
        fetched, used = self.origin.requests(), server.processes.cpu_seconds()
        traffic = client()
        time.sleep(settle)
        used = server.processes.cpu_seconds() - used
        return {
            Figure.CPU.key: used * 1e6 / traffic.requests,
            Figure.RATE.key: traffic.requests / traffic.seconds,
            Figure.P99.key: traffic.p99_ms,
            "requests": traffic.requests,
            "origin_requests": self.origin.requests() - fetched,
        }


def require_hits(sample: Sample) -> Sample:
    if sample["origin_requests"]:
        raise Invalid(f"{sample['origin_requests']} of {sample['requests']} hits were misses")
    return sample


def require_misses(sample: Sample) -> Sample:
    if sample["origin_requests"] < sample["requests"]:
        raise Invalid(f"only {sample['origin_requests']} of {sample['requests']} were fetched")
    return sample
