"""Steady traffic for a fixed time."""

import random
from functools import cached_property

from ..clients import drive
from ..servers.base import Server
from ..workload import Load, Request, shuffled
from .base import Method, Sample, require_hits, require_misses

RANGES = 4096
# A run that read more than this from the disk was not served from memory.
STRAY_READS = 2 << 20


class Hits(Method):
    """Round and round a set that the server holds."""

    @cached_property
    def plan(self) -> list[Request]:
        requests, load = shuffled(self.objects[0].requests()), self.row.load
        if load.revalidate:
            condition = f"If-None-Match: {self.origin.etag(requests[0].path)}"
            return [Request(request.path, 0, condition) for request in requests]
        if length := load.range_length:
            chance = random.Random(1)
            starts = (chance.randrange(self.objects[0].size - length) for _ in range(RANGES))
            return [
                Request(
                    chance.choice(requests).path, length, f"Range: bytes={at}-{at + length - 1}"
                )
                for at in starts
            ]
        return requests

    def prepare(self, server: Server) -> None:
        self.hold(server, self.objects[0])
        first, body, load = self.plan[0], self.origin.body(self.objects[0].size), self.row.load
        if load.range_length:
            start = int(first.header.partition("=")[2].partition("-")[0])
            self.check_answer(server, first, 206, body[start : start + first.size])
        else:
            self.check_answer(server, first, 304 if load.revalidate else 200, body[: first.size])
        # Earlier rows have pushed the set out of whatever the server keeps for its hottest.
        drive(server, Load(), self.plan[:10_000], 1, once=True)

    def run(self, server: Server, index: int) -> Sample:
        sample = self.attempt(server)
        if sample["disk_bytes"] > STRAY_READS and server.uses_page_cache:
            # Some kernels reclaim pages that have been idle while the others had their turn.
            self.send_all(server, self.objects[0].requests())
            sample = self.attempt(server)
        return require_hits(sample)

    def attempt(self, server: Server) -> Sample:
        load, before = self.row.load, server.processes.bytes_from_disk()
        sample = self.measure(server, lambda: drive(server, load, self.plan, self.seconds))
        return sample | {"disk_bytes": server.processes.bytes_from_disk() - before}


class Passes(Method):
    """Round and round a set that may not be stored."""

    def prepare(self, server: Server) -> None:
        requests = self.objects[0].requests()
        self.send_all(server, requests)
        self.check_answer(server, requests[0], 200, self.origin.body(requests[0].size))

    def run(self, server: Server, index: int) -> Sample:
        load, plan = self.row.load, self.objects[0].requests()
        return require_misses(self.measure(server, lambda: drive(server, load, plan, self.seconds)))
