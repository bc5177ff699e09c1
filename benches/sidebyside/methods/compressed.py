"""Hits on a compressed body, beside plain hits on a body of that size."""

import gzip
from contextlib import closing
from dataclasses import replace

from ..machine import Invalid
from ..probe import connect, exchange
from ..servers.base import Server
from ..workload import Objects, Request, shuffled
from .base import Method, Sample, require_hits

ACCEPT = "Accept-Encoding: gzip"


class CompressedHits(Method):
    """A server with `compress` gets text. Any other gets files as long as that text compressed."""

    warms_up = True
    sent_size = 0

    def held(self, server: Server) -> Objects:
        text = self.objects[0]
        if server.setup.compress:
            return text
        if not self.sent_size:
            raise Invalid("no compressed size to match")
        return replace(text, caching="fresh", size=self.sent_size)

    def plan(self, server: Server) -> list[Request]:
        requests = shuffled(self.held(server).requests())
        return [Request(request.path, self.sent_size, ACCEPT) for request in requests]

    def prepare(self, server: Server) -> None:
        if server.setup.compress:
            self.sent_size = self.compressed_size(server, self.objects[0].requests()[0])
            self.origin.make_file(self.sent_size)
        self.hold(server, self.held(server))
        # One at a time: with all its encoders busy, larder sends the original.
        for request in self.plan(server) if server.setup.compress else []:
            if self.compressed_size(server, request) != self.sent_size:
                raise Invalid(f"{request.path} has another compressed size")

    def compressed_size(self, server: Server, request: Request) -> int:
        original = self.origin.text(self.objects[0].size).read_bytes()
        with closing(connect(server.port)) as link, exchange(link, request.path, [ACCEPT]) as reply:
            coding, body = reply.headers["Content-Encoding"], reply.read()
        if coding != "gzip" or gzip.decompress(body) != original:
            raise Invalid(f"{request.path} did not come as the origin's text in gzip")
        return len(body)

    def run(self, server: Server, index: int) -> Sample:
        plan = self.plan(server)
        return require_hits(self.measure(server, lambda: self.play(server, plan, once=False)))
