"""Traffic that is stored as it passes."""

import os
import random
import time
from functools import cached_property

from ..clients import Traffic, drive
from ..machine import DEADLINE, Invalid, output_of
from ..servers.base import Server
from ..servers.larder import Larder
from ..workload import Request, shuffled
from .base import Method, Sample, require_misses

# Time for batched writes to reach their files.
SETTLE = 0.5
ZIPF_EXPONENT = 0.9
ZIPF_REQUESTS = 15_000


class Misses(Method):
    """Each object of the first set once. A second set fills the cache beforehand."""

    def prepare(self, server: Server) -> None:
        for objects in self.objects[1:]:
            self.send_all(server, objects.requests())

    def run(self, server: Server, index: int) -> Sample:
        plan = self.share(self.objects[0].requests(), index)
        os.sync()
        sample = require_misses(self.measure(server, lambda: self.fetch(server, plan), SETTLE))
        # A server that stores less has done less work.
        latest = plan[: int(sample["requests"])][-500:]
        sample["stored_share"] = 1 - self.send_all(server, latest) / len(latest)
        if sample["stored_share"] < 0.95:
            raise Invalid(f"only {sample['stored_share']:.0%} of the misses were stored")
        self.check_answer(server, latest[0], 200, self.origin.body(latest[0].size))
        return sample

    def fetch(self, server: Server, plan: list[Request]) -> Traffic:
        return drive(server, self.row.load, plan, self.seconds, once=True)


class Warming(Misses):
    """From a list of URLs to a filled cache, by the clock: `larder warm`, or curl for a peer."""

    def fetch(self, server: Server, plan: list[Request]) -> Traffic:
        listing, concurrency = server.directory / "urls", self.row.load.connections
        command: list[object]
        if isinstance(server, Larder):
            listing.write_text("".join(f"{request.path}\n" for request in plan))
            command = [server.program, "warm", listing, "--cache-dir", server.cache]
            command += ["--concurrency", concurrency]
        else:
            base = f"http://127.0.0.1:{server.port}"
            listing.write_text("".join(f"url={base}{r.path}\noutput=/dev/null\n" for r in plan))
            command = ["curl", "--silent", "--show-error", "--fail", "--noproxy", "*"]
            command += ["--parallel", "--parallel-immediate", "--parallel-max", concurrency]
            command += ["--config", listing]
        started = time.monotonic()
        output_of(command)
        return Traffic(len(plan), time.monotonic() - started, 0)


class Zipf(Method):
    """One trace of requests over objects of all sizes, which every server plays in full."""

    @cached_property
    def traces(self) -> list[list[Request]]:
        """Two to bring the cache to a steady state, and one for each run."""
        by_rank = shuffled([request for objects in self.objects for request in objects.requests()])
        weights = [rank**-ZIPF_EXPONENT for rank in range(1, len(by_rank) + 1)]
        chance, length = random.Random(1), round(ZIPF_REQUESTS * self.pace.scale)
        traces = [chance.choices(by_rank, weights, k=length) for _ in range(self.pace.runs + 2)]
        # Chance alone would leave the few largest objects out of most traces.
        for trace in traces:
            trace.insert(length // 2, chance.choice(self.objects[-1].requests()))
        return traces

    def prepare(self, server: Server) -> None:
        self.send_all(server, self.traces[-2] + self.traces[-1])

    def run(self, server: Server, index: int) -> Sample:
        load, trace = self.row.load, self.traces[index]
        os.sync()
        sample = self.measure(server, lambda: drive(server, load, trace, DEADLINE, True), SETTLE)
        if sample["requests"] != len(trace):
            raise Invalid("the trace did not finish in time")
        sample["hit_share"] = 1 - sample["origin_requests"] / len(trace)
        return sample
