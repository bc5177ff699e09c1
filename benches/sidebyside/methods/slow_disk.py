"""Hits from memory while the disk's queue is full."""

import select
import time
from contextlib import ExitStack, closing
from http.client import HTTPConnection, HTTPException

from ..machine import DEADLINE, Invalid, drop_from_page_cache
from ..probe import ask, connect, has_body
from ..servers.base import Server
from ..workload import Figure, shuffled
from .base import Method, Sample

READS_A_SECOND = 120
# Cold requests that are sent between two hits.
BURST = 100


class SlowDisk(Method):
    """Many clients ask for a cold record each. One more asks for a hot one until they have it."""

    def prepare(self, server: Server) -> None:
        for objects in self.objects:
            self.hold(server, objects)
        server.restart()

    def run(self, server: Server, index: int) -> Sample:
        assert server.disk
        cold = self.share(shuffled(self.objects[0].requests()), index)[: self.row.load.connections]
        hot, file = self.objects[1].requests()[0].path, self.origin.file(cold[0].size)
        with ExitStack() as stack:
            prober, *links = (
                stack.enter_context(closing(connect(server.port))) for _ in range(len(cold) + 1)
            )
            for link in (prober, prober, *links):
                time_hit(link, hot)
            drop_from_page_cache(server.cache)
            fetched, times, unanswered = self.origin.requests(), [], select.poll()
            with server.disk.throttled(server.processes.leader.pid, READS_A_SECOND):
                started = time.monotonic()
                for number, (link, request) in enumerate(zip(links, cold, strict=True)):
                    link.request("GET", request.path)
                    unanswered.register(link.sock, select.POLLIN)
                    if number % BURST == 0:
                        times.append(time_hit(prober, hot))
                left = len(links)
                while left and time.monotonic() < started + DEADLINE:
                    times.append(time_hit(prober, hot))
                    for descriptor, _ in unanswered.poll(2):
                        unanswered.unregister(descriptor)
                        left -= 1
                seconds = time.monotonic() - started
            try:
                if not all(has_body(link.getresponse(), file, 0, cold[0].size) for link in links):
                    raise Invalid("a cold read got the wrong bytes")
            except (OSError, HTTPException) as error:
                raise Invalid(f"a cold read failed: {error!r}") from error
        if self.origin.requests() != fetched:
            raise Invalid("some of the hits were misses")
        if seconds < len(cold) / READS_A_SECOND / 4:
            raise Invalid(f"the disk was not slow: the cold reads took {seconds:.2f} s")
        return {Figure.SLOWEST.key: max(times) * 1000, "hits": len(times), "cold_seconds": seconds}


def time_hit(link: HTTPConnection, path: str) -> float:
    started = time.monotonic()
    if (status := ask(link, path)[0].status) != 200:
        raise Invalid(f"a hit got a {status}")
    return time.monotonic() - started
