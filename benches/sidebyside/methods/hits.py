"""Steady traffic that leaves the cache as it is."""

import random
from functools import cached_property

from ..servers.base import Server
from ..workload import Request, shuffled
from .base import Method, Sample, require_hits, require_misses

RANGES = 4096
# A run that read more than this from the disk was not served from memory.
STRAY_READS = 2 << 20


class Hits(Method):
    """Round and round a set that the server holds."""

    warms_up = True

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
        first, load = self.plan[0], self.row.load
        if load.range_length:
            start = int(first.header.partition("=")[2].partition("-")[0])
            self.check_answer(server, first, 206, start)
        else:
            self.check_answer(server, first, 304 if load.revalidate else 200)

    def run(self, server: Server, index: int) -> Sample:
        sample = self.attempt(server)
        if sample["disk_bytes"] > STRAY_READS and server.uses_page_cache:
            # Some kernels reclaim pages that have been idle while the others had their turn.
            self.send_all(server, self.objects[0].requests())
            sample = self.attempt(server)
        return require_hits(sample)

    def attempt(self, server: Server) -> Sample:
        return self.measure(server, lambda: self.play(server, self.plan, once=False))


class Passes(Method):
    """Round and round a set that may not be stored."""

    warms_up = True

    def prepare(self, server: Server) -> None:
        self.check_answer(server, self.objects[0].requests()[0])

    def run(self, server: Server, index: int) -> Sample:
        plan = self.objects[0].requests()
        return require_misses(self.measure(server, lambda: self.play(server, plan, once=False)))
