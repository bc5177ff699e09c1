"""Cores, ports and processes."""

from __future__ import annotations

import os
import shutil
import socket
import subprocess
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from signal import SIGKILL

CORES = sorted(os.sched_getaffinity(0))
DEADLINE = 120
TICKS = os.sysconf("SC_CLK_TCK")


class Invalid(Exception):
    """A run that proves nothing, or a server that would not run."""


def server_cores(count: int) -> list[int]:
    """The first core, then those that the client does not have, then the client's."""
    return [CORES[0], *CORES[2:], CORES[1]][:count]


def join_client_core() -> None:
    """Moves this process there. The client and the origin inherit it."""
    os.sched_setaffinity(0, {CORES[1]})


@dataclass(frozen=True)
class CoreTime:
    """Seconds on one core, whoever spent them: the kernel's writeback and interrupts too."""

    busy: float
    awaiting_disk: float

    def __sub__(self, earlier: CoreTime) -> CoreTime:
        return CoreTime(self.busy - earlier.busy, self.awaiting_disk - earlier.awaiting_disk)


def core_times() -> list[CoreTime]:
    """The server's core and the client's. Only differences between readings mean anything."""
    lines = {line.split()[0]: line.split() for line in Path("/proc/stat").read_text().splitlines()}
    now, times = time.monotonic(), []
    for core in CORES[:2]:
        # The kernel times these three exactly, but only samples the busy states.
        idle, iowait, stolen = (int(lines[f"cpu{core}"][field]) / TICKS for field in (4, 5, 8))
        times.append(CoreTime(now - idle - iowait - stolen, iowait))
    return times


def find_program(name: str) -> str | None:
    """Servers are often in `sbin`, which may not be on an ordinary user's path."""
    return shutil.which(name) or shutil.which(name, path="/usr/local/sbin:/usr/sbin")


def reserve_port() -> socket.socket:
    """Bound but not listening, so that no client's own end takes the port before its server."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder


def port_of(holder: socket.socket) -> int:
    return int(holder.getsockname()[1])


def wait_until(what: str, is_met: Callable[[], bool]) -> None:
    deadline = time.monotonic() + DEADLINE
    while not is_met():
        if time.monotonic() > deadline:
            raise Invalid(f"timed out waiting for {what}")
        time.sleep(0.02)


def output_of(command: Iterable[object], timeout: int = DEADLINE) -> str:
    """Runs a program to its end, and gives all that it printed."""
    words = [str(word) for word in command]
    try:
        result = subprocess.run(words, capture_output=True, text=True, check=False, timeout=timeout)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Invalid(str(error)) from error
    if result.returncode != 0:
        raise Invalid(f"{words[0]} failed: {(result.stderr or result.stdout).strip()[-500:]}")
    return result.stdout + result.stderr


def drop_from_page_cache(directory: Path) -> None:
    """Only these files' pages go. Their inodes stay cached, which is kind to nginx."""
    os.sync()
    for parent, _, names in os.walk(directory):
        for name in names:
            try:
                descriptor = os.open(os.path.join(parent, name), os.O_RDONLY)
            except FileNotFoundError:
                continue
            os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
            os.close(descriptor)


class ProcessGroup:
    """A server's processes, pinned to its cores."""

    def __init__(
        self, command: list[str], cores: list[int], log: Path, environment: Mapping[str, str]
    ) -> None:
        self.log = log
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("LARDER_")}
        with log.open("ab") as output:
            self.leader = subprocess.Popen(
                ["taskset", "-c", ",".join(map(str, cores)), *command],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                cwd=log.parent,
                env={**inherited, **environment},
                start_new_session=True,
            )

    def check_alive(self) -> None:
        if self.leader.poll() is not None:
            raise Invalid(f"the server exited: {self.log.read_text().strip()[-500:]}")

    def members(self) -> dict[int, list[str]]:
        """The leader and its descendants, each with the fields of its `stat` after the name."""
        self.check_alive()
        processes: dict[int, list[str]] = {}
        for path in Path("/proc").glob("[0-9]*/stat"):
            try:
                processes[int(path.parent.name)] = path.read_text().rpartition(")")[2].split()
            except OSError:
                continue
        family = [self.leader.pid]
        for parent in family:
            family += [pid for pid, fields in processes.items() if int(fields[1]) == parent]
        return {pid: processes[pid] for pid in family}

    def cpu_seconds(self) -> float:
        """User and system time, with that of children that have ended."""
        seconds = 0.0
        for pid, fields in self.members().items():
            # The id is that of clock_getcpuclockid(3). Ticks are too coarse for a cheap run.
            with suppress(OSError):
                seconds += time.clock_gettime(~pid << 3 | 2)
            seconds += (int(fields[13]) + int(fields[14])) / TICKS
        return seconds

    def memory(self) -> int:
        """Resident bytes, with each page that processes share divided among them."""
        texts = (Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in self.members())
        return sum(int(text.split("\nPss:")[1].split()[0]) << 10 for text in texts)

    def bytes_from_disk(self) -> int:
        texts = (Path(f"/proc/{pid}/io").read_text() for pid in self.members())
        return sum(int(text.split("\nread_bytes:")[1].split()[0]) for text in texts)

    def stop(self) -> None:
        self.leader.terminate()
        try:
            self.leader.wait(DEADLINE)
        except subprocess.TimeoutExpired:
            os.killpg(self.leader.pid, SIGKILL)
            self.leader.wait()
