"""The vocabulary in which rows are written."""

from __future__ import annotations

import random
from dataclasses import dataclass, replace
from enum import Enum
from typing import Literal, NamedTuple

KIB = 1 << 10
MIB = 1 << 20
KB, MB, GB = 10**3, 10**6, 10**9
FLOOR, HAPROXY = "floor", "haproxy"
# Shaped like S3's, and never expired.
SIGNATURE = (
    "X-Amz-Algorithm=AWS4-HMAC-SHA256"
    "&X-Amz-Credential=EXAMPLEACCESSKEY0001%2F20990101%2Fus-east-1%2Fs3%2Faws4_request"
    "&X-Amz-Date=20990101T000000Z&X-Amz-Expires=3600&X-Amz-SignedHeaders=host&X-Amz-Signature="
)


class Request(NamedTuple):
    path: str
    # The length of the body that answers it.
    size: int
    # A header line beyond those that all of the row's requests have.
    header: str = ""


@dataclass(frozen=True)
class Setup:
    """How servers are configured. Rows with equal setups share servers and what they hold."""

    # Tells apart caches that are otherwise alike.
    name: str
    cache_mib: int = 2048
    routes: int = 1
    tls: bool = False
    access_log: bool = False
    # For nginx alone. It saves a packet on small bodies, but on loopback each body of 64 KiB or
    # somewhat more then waits 40 ms for an acknowledgement.
    tcp_nopush: bool = True
    # For nginx alone, which needs 1 MiB for each 8,000 objects.
    keys_zone_mib: int = 64
    # For Traffic Server alone, which bypasses the page cache: a RAM cache that takes everything.
    all_in_ram: bool = False
    # The cache is on a loop device of its own, with this file system.
    file_system: str = ""
    # For larder alone: `--aio threads --memory 0`.
    pool_reads: bool = False
    # The origin checks each client, and its answer is remembered: `authorize`, or `auth_request`.
    authorize: bool = False
    # For larder alone.
    compress: bool = False
    # For larder alone. Each worker adds a core, which on two cores is the client's.
    workers: int = 1


@dataclass(frozen=True)
class Objects:
    """A set of the origin's objects, all of one size."""

    count: int
    size: int
    # What the origin says of them.
    caching: Literal["fresh", "varied", "uncacheable", "guarded", "text"] = "fresh"
    # Tells apart sets that are otherwise alike.
    name: str = "held"
    # The number of path prefixes over which they are spread.
    sites: int = 1
    # A guarded object is asked for with a presigned URL, in place of a bearer token.
    is_signed: bool = False

    def requests(self) -> list[Request]:
        """One for each variant of each object."""
        sharers = ["Origin: https://a.example", "Origin: https://b.example"]
        headers = sharers if self.caching == "varied" else [""]
        return [self.request(n, line) for line in headers for n in range(self.count)]

    def request(self, n: int, header: str) -> Request:
        path = f"/site{n % self.sites}/{self.caching}/{self.size}/{self.name}/{n}"
        if self.caching != "guarded":
            return Request(path, self.size, header)
        secret = random.Random(n).randbytes(32).hex()
        if self.is_signed:
            return Request(f"{path}?{SIGNATURE}{secret}", self.size)
        return Request(path, self.size, f"Authorization: Bearer {secret}")

    def scaled(self, factor: float) -> Objects:
        return replace(self, count=max(min(self.count, 4), round(self.count * factor)))


@dataclass(frozen=True)
class Load:
    """How the client asks."""

    connections: int = 64
    headers: tuple[str, ...] = ()
    # wrk has no HTTP/2 and resumes TLS sessions, so the last two are h2load's.
    protocol: Literal["http", "https", "h2", "handshakes"] = "http"
    # Each connection waits this long between requests.
    pause_ms: int = 0
    # Ask with `If-None-Match`, and expect a 304.
    revalidate: bool = False
    # Ask for ranges of this length at random offsets, and expect a 206.
    range_length: int = 0
    # If set, a run is this many bytes and not a time, so that it cuts no large body short.
    volume: int = 0
    # For a single download: which request for its object it is, from 1.
    nth: int = 0


class Figure(Enum):
    """What a row compares. The value is its unit."""

    CPU = "µs of CPU a request"
    RATE = "requests a second"
    BYTES = "MB a second"
    P99 = "ms at the 99th percentile"
    SLOWEST = "ms for the slowest"
    SECONDS = "seconds"
    MEMORY = "MiB"
    CONNECTION = "KiB a connection"

    @property
    def key(self) -> str:
        """Its name in a sample."""
        return self.name.lower()

    def advantage(self, ours: float, theirs: float) -> float:
        """How many times better the first is."""
        return ours / theirs if self in (Figure.RATE, Figure.BYTES) else theirs / ours


class Condition(Enum):
    """What a target may ask besides its ratio or limit."""

    ALL_STORED = "all stored"
    LEVEL_IN_BYTES = "level in bytes"
    FROM_MEMORY = "from memory"


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    # The name of a class in `methods`.
    method: str
    setup: Setup
    objects: tuple[Objects, ...]
    peers: tuple[str, ...]
    load: Load = Load()
    figure: Figure = Figure.CPU
    # How many times better than the best rival larder means to be. 0 leaves only `condition`.
    target: float = 1.0
    # In place of `target`: the most that larder's own figure may be.
    limit: float | None = None
    condition: Condition | None = None
    # The columns that the target is about, if not those of all the peers.
    rivals: tuple[str, ...] = ()
    # Servers that run too, and are no rivals: HAProxy, which has no disk cache, and the floor.
    beside: tuple[str, ...] = ()
    # How many times better than HAProxy larder means to be, where that runs.
    haproxy_target: float = 1.0
    # A second larder with this setup runs too, as the server "control".
    control: Setup | None = None
    # Counts towards the headline's geometric mean.
    headline: bool = False
    # A run lasts this many times `--seconds`.
    stretch: int = 1


def shuffled(requests: list[Request]) -> list[Request]:
    """In an order that is the same for every server and is not the order on disk."""
    return random.Random(1).sample(requests, len(requests))
