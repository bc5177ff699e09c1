"""Running programs, and waiting, each with a deadline."""

import socket
import subprocess
import time
from collections.abc import Callable, Mapping
from pathlib import Path

# Generous, since fifty clients may share a busy core.
DEADLINE = 300


class Failed(Exception):
    """A program ended with an error. The message has all that it printed."""


def run(
    command: list[str], directory: Path | None = None, environment: Mapping[str, str] | None = None
) -> str:
    """Runs a program to its end, and gives its standard output."""
    result = subprocess.run(
        command,
        cwd=directory,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=DEADLINE,
        check=False,
    )
    if result.returncode != 0:
        raise Failed(f"{' '.join(command)}\n{result.stdout}{result.stderr}")
    return result.stdout


def pipe(command: list[str], data: bytes) -> bytes:
    return subprocess.run(
        command, input=data, stdout=subprocess.PIPE, timeout=DEADLINE, check=True
    ).stdout


def spawn(command: list[str], log: Path) -> "subprocess.Popen[bytes]":
    with log.open("ab") as output:
        return subprocess.Popen(
            command, cwd=log.parent, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )


def wait_until(what: str, is_met: Callable[[], object]) -> None:
    deadline = time.monotonic() + DEADLINE
    while not is_met():
        if time.monotonic() > deadline:
            raise TimeoutError(f"timed out waiting for {what}")
        time.sleep(0.05)


def await_port(port: int, server: "subprocess.Popen[bytes]") -> None:
    def is_listening() -> bool:
        if server.poll() is not None:
            raise Failed(f"{server.args!r} exited")
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    wait_until(f"a server on port {port}", is_listening)


def write_files(directory: Path, files: Mapping[str, str | bytes]) -> None:
    for name, contents in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
