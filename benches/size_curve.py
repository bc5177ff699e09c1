#!/usr/bin/env python3
"""Compares larder's estimate for other cache sizes with real replays at those sizes.

    benches/size_curve.py --size 64 trace.txt.gz

A trace has one request a line, `id size`. It is replayed through a fresh daemon at half, once,
twice and four times each size. Hit ratios do not depend on speed, so a debug build will do.
"""

import argparse
import gzip
import json
import subprocess
import sys
import tempfile
import threading
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from socket import create_connection
from socketserver import StreamRequestHandler, ThreadingTCPServer

FACTORS = (0.5, 1, 2, 4)
TOLERANCE_POINTS = 3.0
DEADLINE = 60


class Origin(StreamRequestHandler):
    """Answers /ID/SIZE with that many bytes, fresh for a day."""

    disable_nagle_algorithm = True

    def handle(self) -> None:
        while line := self.rfile.readline():
            size = int(line.split()[1].rsplit(b"/", 1)[1])
            while self.rfile.readline().strip():
                pass
            head = b"HTTP/1.1 200 OK\r\nCache-Control: max-age=86400\r\nContent-Length: %d\r\n\r\n"
            self.wfile.write(head % size + bytes(size))


@dataclass(frozen=True)
class Ratios:
    requests: float
    body_bytes: float


@dataclass(frozen=True)
class Replay:
    seen: Ratios
    """What the client counted from `Cache-Status`."""
    estimates: dict[float, Ratios]


def read_trace(path: Path) -> list[tuple[str, int]]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as lines:
        return [(name, int(size)) for name, size in map(str.split, lines)]


def announced_port(daemon: subprocess.Popen[str], announcement: str) -> int:
    for line in daemon.stdout or ():
        if announcement in line:
            return int(line.rsplit(":", 1)[1])
    sys.exit("larder did not start")


def send_all(port: int, trace: list[tuple[str, int]]) -> Ratios:
    """On a bare socket, because http.client would take most of the time."""
    hits = hit_bytes = 0
    with (
        create_connection(("127.0.0.1", port), DEADLINE) as client,
        client.makefile("rb") as answers,
    ):
        for name, size in trace:
            client.sendall(f"GET /{name}/{size} HTTP/1.1\r\nHost: trace\r\n\r\n".encode())
            head = b""
            while line := answers.readline().strip():
                head += line
            if not head.startswith(b"HTTP/1.1 200") or len(answers.read(size)) != size:
                sys.exit(f"/{name}/{size} came back wrong")
            if b"; hit" in head or b"; collapsed" in head:
                hits += 1
                hit_bytes += size
    return Ratios(hits / len(trace), hit_bytes / sum(size for _, size in trace))


def replay(larder: Path, origin: str, trace: list[tuple[str, int]], mebibytes: float) -> Replay:
    with tempfile.TemporaryDirectory() as directory:
        command = [str(larder), "serve", "--origin", origin, "--cache-dir", directory]
        command += ["--listen", "127.0.0.1:0", "--admin", "127.0.0.1:0", "--workers", "1"]
        command += ["--max-size", f"{int(mebibytes * 1024)}KiB"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as daemon:
            try:
                port = announced_port(daemon, "listening on")
                admin = HTTPConnection("127.0.0.1", announced_port(daemon, "admin on"), DEADLINE)
                seen = send_all(port, trace)
                admin.request("GET", "/stats")
                curve = json.load(admin.getresponse())["summary"]["size_curve"]
            finally:
                daemon.kill()
    return Replay(
        seen, {at["factor"]: Ratios(at["hit_ratio"], at["byte_hit_ratio"]) for at in curve}
    )


def compare(name: str, size: float, replays: dict[float, Replay]) -> float:
    """Prints the estimates made at `size` beside the real ratios, and gives the worst error."""
    worst = 0.0
    for factor in FACTORS:
        estimate, real = replays[size].estimates[factor], replays[size * factor].seen
        error = 100 * (estimate.requests - real.requests)
        byte_error = 100 * (estimate.body_bytes - real.body_bytes)
        print(
            f"| {name} | {size:g} | {size * factor:g} "
            f"| {real.requests:.1%} | {estimate.requests:.1%} | {error:+.1f} "
            f"| {real.body_bytes:.1%} | {estimate.body_bytes:.1%} | {byte_error:+.1f} |",
            flush=True,
        )
        worst = max(worst, abs(error), abs(byte_error))
    return worst


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("traces", nargs="+", type=Path)
    parser.add_argument(
        "--size", action="append", type=float, required=True, help="in MiB; may be repeated"
    )
    parser.add_argument(
        "--larder", type=Path, default=Path(__file__).parent.parent / "target/release/larder"
    )
    options = parser.parse_args()

    server = ThreadingTCPServer(("127.0.0.1", 0), Origin)
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, daemon=True).start()
    origin = f"http://127.0.0.1:{server.server_address[1]}"

    print(
        "| Trace | Run at, MiB | For, MiB | Hits | Estimate | Error | Byte hits | Estimate | Error |"
    )
    print("|---" * 9 + "|")
    worst = 0.0
    for path in options.traces:
        trace = read_trace(path)
        sizes = {size * factor for size in options.size for factor in FACTORS}
        replays = {size: replay(options.larder, origin, trace, size) for size in sizes}
        worst = max(worst, *(compare(path.name, size, replays) for size in options.size))
    print(f"\nThe worst error is {worst:.1f} points.")
    sys.exit(worst > TOLERANCE_POINTS)


if __name__ == "__main__":
    main()
