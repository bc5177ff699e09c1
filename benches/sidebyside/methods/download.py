"""One client and one large file, on a server that has nothing else to do."""

import mmap
import os
import time
from contextlib import closing
from pathlib import Path

from ..clients import Traffic
from ..machine import DEADLINE, Invalid
from ..probe import connect, exchange
from ..servers.base import Server
from ..workload import MB, MIB, Figure, Request
from .base import Method, Sample, require_hits, require_misses

# The disk's own speed is the better of these.
DIRECT_READS = (MIB, 8 * MIB)
# A server is idle once it has read nothing for this many seconds.
QUIET = 0.3


class Download(Method):
    """The nth request for an object. Each run has its own object."""

    def prepare(self, server: Server) -> None:
        """Each run makes the earlier requests itself, since some kernels reclaim idle pages."""

    def run(self, server: Server, index: int) -> Sample:
        request, nth = self.row.objects[0].requests()[index], self.row.load.nth
        os.sync()
        for earlier in range(1, nth):
            download(server, request)
            if earlier == 1:
                os.sync()
            await_idle(server)
        sample = self.measure(server, lambda: download(server, request), fills=nth == 1)
        sample["seconds_until_idle"] = await_idle(server)
        sample["disk_share"] = sample["disk_bytes"] / request.size
        return require_misses(sample) if nth == 1 else require_hits(sample)

    def reference(self) -> dict[str, Sample]:
        if "disk" not in self.row.rivals:
            return {}
        file = self.origin.file(self.objects[0].size)
        speed = max(direct_read_speed(file, length) for length in DIRECT_READS)
        return {"disk": {Figure.BYTES.key: speed / MB}}


def download(server: Server, request: Request) -> Traffic:
    """In large reads: wrk's, of 8 KiB, would be the limit."""
    buffer, received = bytearray(MIB), 0
    started = time.monotonic()
    with closing(connect(server.port)) as link, exchange(link, request.path) as response:
        while count := response.readinto(buffer):
            received += count
    seconds = time.monotonic() - started
    if response.status != 200 or received != request.size:
        raise Invalid(f"{request} got a {response.status} with {received} bytes")
    return Traffic(1, seconds, seconds * 1000, received)


def await_idle(server: Server) -> float:
    """The seconds for which it went on reading from the disk after its last response."""
    started = last_read = time.monotonic()
    total = server.processes.bytes_from_disk()
    while time.monotonic() - last_read < QUIET:
        if last_read - started > DEADLINE:
            raise Invalid("it does not stop reading from the disk")
        time.sleep(QUIET / 10)
        if (now := server.processes.bytes_from_disk()) != total:
            total, last_read = now, time.monotonic()
    return last_read - started


def direct_read_speed(file: Path, length: int) -> float:
    """Bytes a second for the whole file, in `O_DIRECT` reads of that length, one at a time."""
    descriptor, offset = os.open(file, os.O_RDONLY | os.O_DIRECT), 0
    # A mapping is aligned.
    with open(descriptor, "rb", buffering=0) as direct, mmap.mmap(-1, length) as buffer:
        buffer.write(bytes(length))
        started = time.monotonic()
        while (count := direct.readinto(buffer)) == length:
            offset += length
        return (offset + count) / (time.monotonic() - started)
