"""Traffic that is stored as it passes."""

import os
import random
import time
from functools import cached_property

from ..clients import Traffic, drive_all
from ..machine import Invalid, drop_from_page_cache, output_of
from ..servers.base import Server
from ..servers.larder import Larder
from ..workload import Figure, Request, shuffled
from .base import Method, Sample, require_misses

# At most this many of a run's misses are asked for again, to find the share that was stored.
CHECKED = 2_000
ZIPF_EXPONENT = 0.9
ZIPF_REQUESTS = 15_000


class Misses(Method):
    """Each object of the first set once. Any others are stored beforehand."""

    def prepare(self, server: Server) -> None:
        for objects in self.objects[1:]:
            self.send_all(server, objects.requests())

    def run(self, server: Server, index: int) -> Sample:
        plan = self.share(self.objects[0].requests(), index)
        os.sync()
        sample = require_misses(self.measure(server, lambda: self.fetch(server, plan), fills=True))
        checked = self.to_check(plan[: int(sample["requests"])])
        stored = 1 - self.send_all(server, checked) / len(checked)
        if stored <= 0:
            raise Invalid("none of the misses was stored")
        if index == 0:
            self.check_answer(server, checked[0])
        if self.row.load.volume:
            # Or the servers that come later would find memory full of this one's pages.
            drop_from_page_cache(server.cache)
        # A miss counts only if it was stored.
        for cost in (Figure.CPU.key, "server_core", "client_core"):
            sample[cost] /= stored
        for rate in (Figure.RATE.key, Figure.BYTES.key):
            sample[rate] *= stored
        return sample | {"stored_share": stored}

    def fetch(self, server: Server, plan: list[Request]) -> Traffic:
        return self.play(server, plan, once=True)

    def to_check(self, fetched: list[Request]) -> list[Request]:
        """Those to ask for again, from all parts of the run."""
        if len(fetched) < len(self.share(self.objects[0].requests(), self.pace.runs - 1)):
            # The run's time was up, and the client left its last requests unfinished.
            fetched = fetched[: -self.row.load.connections] or fetched
        return random.Random(1).sample(fetched, min(len(fetched), CHECKED))


class Evictions(Misses):
    """The same, where the other sets have filled the cache."""

    def to_check(self, fetched: list[Request]) -> list[Request]:
        """The earlier ones may rightly have been evicted."""
        return super().to_check(fetched[-500:])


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
        return Traffic(
            len(plan), time.monotonic() - started, 0, sum(request.size for request in plan)
        )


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
        sample = self.measure(server, lambda: drive_all(server, load, trace), fills=True)
        sample["hit_share"] = 1 - sample["origin_requests"] / len(trace)
        return sample
