"""Memory at rest."""

import time
from contextlib import ExitStack, closing

from ..machine import Invalid
from ..probe import ask, connect
from ..servers.base import Server
from ..workload import KIB, MIB, Figure
from .base import Method, Sample

# Time for a server to see that a connection is idle, and to give memory back.
AT_REST = 8


class IdleProcess(Method):
    """Just started, with an empty cache."""

    is_repeatable = False

    def prepare(self, server: Server) -> None:
        time.sleep(0.2)

    def run(self, server: Server, index: int) -> Sample:
        return {Figure.MEMORY.key: server.processes.memory() / MIB}


class IdleConnections(Method):
    """The growth from connections that have each had one hit and stay open."""

    is_repeatable = False

    def prepare(self, server: Server) -> None:
        self.hold(server, self.objects[0])

    def run(self, server: Server, index: int) -> Sample:
        path, count = self.objects[0].requests()[0].path, self.row.load.connections
        before = server.processes.memory()
        with ExitStack() as stack:
            links = [stack.enter_context(closing(connect(server.port))) for _ in range(count)]
            if any(ask(link, path)[0].status != 200 for link in links):
                raise Invalid("a connection was not served")
            time.sleep(AT_REST)
            growth = server.processes.memory() - before
            # This fails if the server has closed its oldest.
            ask(links[0], path)
        return {Figure.CONNECTION.key: growth / count / KIB}
