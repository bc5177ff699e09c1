"""A restart on a full cache."""

import os
from itertools import islice

from ..machine import Invalid
from ..servers.base import Server
from ..workload import Figure
from .base import Method, Sample

# Few enough for the slowest server to store them before the deadline.
FILL = 200_000


class IndexLoad(Method):
    """The time until the server knows every object that it has stored."""

    is_repeatable = False

    def prepare(self, server: Server) -> None:
        requests = iter(self.objects[0].requests())
        while batch := list(islice(requests, FILL)):
            self.send_all(server, batch)
        os.sync()

    def run(self, server: Server, index: int) -> Sample:
        server.restart()
        seconds = server.await_index()
        if missed := self.send_all(server, self.objects[0].requests()[::100]):
            raise Invalid(f"{missed} sampled objects did not outlive the restart")
        return {Figure.SECONDS.key: seconds}
