"""Hits that must come from the disk, and what they do to the others."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property

from ..clients import drive
from ..machine import Invalid, drop_from_page_cache
from ..servers.base import Server
from ..workload import Load, Request, shuffled
from .base import Method, Sample, require_hits

# Time for the background clients to read their plans and connect.
HEAD_START = 0.4
# Whatever `--seconds` says: the background has only so many objects to ask for.
SATURATED_SECONDS = 1


class ColdHits(Method):
    """Each object once, with none in the page cache or the server's own memory."""

    @cached_property
    def plan(self) -> list[Request]:
        return shuffled(self.objects[0].requests())

    def prepare(self, server: Server) -> None:
        self.hold(server, self.objects[0])
        # Before the restart, so that every measured read is its object's first.
        self.check_answer(server, self.plan[-1])
        if server.has_ram_cache:
            server.restart()

    def run(self, server: Server, index: int) -> Sample:
        plan = self.share(self.plan, index)
        drop_from_page_cache(server.cache)
        sample = self.measure(server, lambda: self.play(server, plan, once=True))
        if sample["disk_bytes"] < 0.9 * sample["requests"] * plan[0].size:
            raise Invalid(f"only {sample['disk_bytes']} bytes came from the disk")
        return require_hits(sample)


class Saturation(Method):
    """A gentle stream of hot hits, while other clients read cold objects and store new ones."""

    @cached_property
    def cold(self) -> list[Request]:
        return shuffled(self.objects[1].requests())

    def prepare(self, server: Server) -> None:
        self.hold(server, self.objects[0])
        self.hold(server, self.objects[1])

    def run(self, server: Server, index: int) -> Sample:
        hot, new = self.objects[0].requests(), self.share(self.objects[2].requests(), index)
        drop_from_page_cache(server.cache)
        for _ in range(3):
            self.send_all(server, hot)
        before = self.origin.requests()
        with ThreadPoolExecutor() as threads:
            # Below the measuring client in priority, as they share its core.
            reads, fills = (
                threads.submit(drive, server, Load(count), plan, SATURATED_SECONDS + 1, True, True)
                for count, plan in ((64, self.cold), (8, new))
            )

            def flush() -> None:
                """Or the fills would only reach the page cache in so short a run."""
                while not fills.done():
                    os.sync()
                    time.sleep(0.05)

            threads.submit(flush)
            time.sleep(HEAD_START)
            sample = self.measure(
                server, lambda: drive(server, self.row.load, hot, SATURATED_SECONDS)
            )
            if reads.done() and fills.done() and self.pace.scale >= 1:
                raise Invalid("the background ended before the hot hits did")
        for name, traffic in (("cold", reads.result()), ("fill", fills.result())):
            sample[f"{name}_rate"] = traffic.requests / traffic.seconds
            sample[f"{name}_seconds"] = traffic.seconds
        if self.origin.requests() - before > fills.result().requests + 8:
            raise Invalid("some of the hits were misses")
        return sample
