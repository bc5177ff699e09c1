"""What the benchmark needs of any server."""

from __future__ import annotations

import math
import shutil
import time
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

from ..loop_disk import LoopDisk
from ..machine import ProcessGroup, port_of, reserve_port, server_cores, wait_until
from ..probe import answers
from ..workload import Objects, Setup


@dataclass(frozen=True)
class Surroundings:
    origin_port: int
    origin_files: Path
    # A path that any server answers from the origin.
    ping: str
    certificate: Path
    key: Path


class Server(ABC):
    # Whether it keeps bodies in its own memory, which only a restart empties.
    has_ram_cache = False
    uses_page_cache = True
    version_flag = "-V"

    def __init__(self, program: str, setup: Setup, directory: Path, around: Surroundings) -> None:
        self.program = program
        self.setup = setup
        self.directory = directory
        self.cache = directory / "cache"
        self.around = around
        self.holders = [reserve_port() for _ in range(3)]
        self.port, self.tls_port, self.admin_port = map(port_of, self.holders)
        self.environment: dict[str, str] = {}
        # The sets that it has been filled with.
        self.held: set[Objects] = set()
        # When a fill last reached the origin.
        self.last_fill = -math.inf
        self.cache.mkdir(parents=True)
        self.disk = LoopDisk(self.cache, setup.file_system) if setup.file_system else None
        self.command = self.configure()
        self.processes = self.spawn()

    @abstractmethod
    def configure(self) -> list[str]:
        """Writes its files, and gives its command."""

    def prefixes(self) -> list[str]:
        """The path prefix of each route."""
        routes = self.setup.routes
        return ["/"] if routes == 1 else [f"/site{n}/" for n in range(routes)]

    def spawn(self) -> ProcessGroup:
        self.started = time.monotonic()
        cores = server_cores(self.setup.workers)
        return ProcessGroup(self.command, cores, self.directory / "output.log", self.environment)

    def is_ready(self) -> bool:
        self.processes.check_alive()
        return answers(self.port, self.around.ping)

    def await_ready(self) -> None:
        wait_until("the server to start", self.is_ready)

    def await_index(self) -> float:
        """For a server that has just become ready: the seconds that its index took to load."""
        return time.monotonic() - self.started

    def remove(self) -> None:
        self.processes.stop()
        if self.disk:
            self.disk.remove()
        shutil.rmtree(self.directory)

    def restart(self) -> None:
        self.processes.stop()
        self.processes = self.spawn()
        self.await_ready()
