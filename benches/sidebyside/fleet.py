"""The servers that are running. Each is started for its first row and stopped after its last."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from .machine import output_of
from .origin import PING, Origin
from .servers.base import Server, Surroundings
from .servers.floor import Floor
from .servers.haproxy import HAProxy
from .servers.larder import Larder
from .servers.nginx import Nginx, NginxThreads
from .servers.traffic_server import TrafficServer
from .servers.varnish import Varnish
from .workload import Row, Setup

# Each server's class and program, in the order of the table's columns.
SERVERS: dict[str, tuple[type[Server], str]] = {
    "larder": (Larder, "larder"),
    "larder-old": (Larder, "larder-old"),
    "nginx": (Nginx, "nginx"),
    "nginx-threads": (NginxThreads, "nginx"),
    "nginx-new": (Nginx, "nginx-new"),
    "nginx-new-threads": (NginxThreads, "nginx-new"),
    "varnish": (Varnish, "varnishd"),
    "ats": (TrafficServer, "traffic_server"),
    "haproxy": (HAProxy, "haproxy"),
    "floor": (Floor, "cc"),
}


@dataclass(frozen=True)
class Entrant:
    server: str
    setup: Setup


def entrants(row: Row, chosen: Iterable[str]) -> dict[str, Entrant]:
    """By column."""
    for_peers = replace(row.setup, pool_reads=False, workers=1)
    columns = {name: Entrant(name, for_peers) for name in (*row.peers, *row.beside)}
    columns |= {name: Entrant(name, row.setup) for name in ("larder", "larder-old")}
    if row.control:
        columns["control"] = Entrant("larder", row.control)
    return {
        column: entrant
        for name in chosen
        for column, entrant in columns.items()
        if entrant.server == name
    }


class Fleet:
    def __init__(self, programs: dict[str, str], directory: Path, origin: Origin) -> None:
        self.programs = programs
        self.directory = directory
        self.running: dict[Entrant, Server] = {}
        self.started = 0
        certificate, key = directory / "certificate.pem", directory / "key.pem"
        self.around = Surroundings(origin.port, origin.directory, PING, certificate, key)
        output_of(
            [
                *("openssl", "req", "-x509", "-nodes", "-out", certificate, "-keyout", key),
                *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-days", 2),
                *("-subj", "/CN=benchmark", "-addext", "subjectAltName=IP:127.0.0.1"),
            ]
        )
        # It is good for this run alone, and Traffic Server reads it as another user.
        key.chmod(0o644)

    def get(self, entrant: Entrant) -> Server:
        """Starts it if need be, without waiting for it."""
        if entrant not in self.running:
            kind, program = SERVERS[entrant.server]
            self.started += 1
            directory = self.directory / f"{self.started}-{entrant.server}"
            server = kind(self.programs[program], entrant.setup, directory, self.around)
            self.running[entrant] = server
        return self.running[entrant]

    def keep_only(self, needed: Iterable[Entrant]) -> None:
        for entrant in self.running.keys() - set(needed):
            self.running.pop(entrant).remove()
