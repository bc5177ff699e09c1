"""The load generators: wrk, and h2load for what wrk cannot do."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile

from .machine import DEADLINE, Invalid, output_of
from .servers.base import Server
from .workload import Load, Request

SCRIPT = Path(__file__).with_name("load.lua")
# Seconds that a client may overrun.
GRACE = 30
# h2load never ends a timed run in which it reconnects, so it gets this many for each second.
HANDSHAKES = 1500


@dataclass(frozen=True)
class Traffic:
    """What a client saw. Every answer was whole and none was an error."""

    requests: int
    seconds: float
    p99_ms: float
    # The bytes that it received.
    volume: int


def drive(
    server: Server,
    load: Load,
    plan: list[Request],
    seconds: int,
    once: bool = False,
    in_background: bool = False,
) -> Traffic:
    """Goes round the plan for `seconds`, or through it once in at most that time."""
    is_plain = load.protocol == "http"
    url = f"http://127.0.0.1:{server.port}" if is_plain else f"https://127.0.0.1:{server.tls_port}"
    headers = [word for line in load.headers for word in ("-H", line)]
    if load.protocol in ("h2", "handshakes"):
        traffic = h2load(url, load, plan, seconds, headers)
    else:
        priority = ["nice"] if in_background else []
        traffic = wrk(url, load, plan, seconds, [*priority, "wrk", *headers], once)
    sizes = [request.size for request in plan]
    is_finished = once and traffic.requests == len(plan)
    least = sum(sizes) if is_finished else traffic.requests * min(sizes)
    if traffic.requests == 0 or traffic.volume < least:
        raise Invalid(f"{traffic.requests} answers came to {traffic.volume} bytes, not {least}")
    return traffic


def drive_all(server: Server, load: Load, plan: list[Request]) -> Traffic:
    """Goes through the plan once, however long it takes."""
    traffic = drive(server, load, plan, DEADLINE, once=True)
    if traffic.requests != len(plan):
        raise Invalid(f"only {traffic.requests} of {len(plan)} requests finished in time")
    return traffic


def wrk(
    url: str, load: Load, plan: list[Request], seconds: int, command: list[str], once: bool
) -> Traffic:
    connections = min(load.connections, len(plan)) if once else load.connections
    with NamedTemporaryFile("w") as file:
        file.writelines(f"{request.path}\t{request.header}\n" for request in plan)
        file.flush()
        options = ["-t1", f"-c{connections}", f"-d{seconds}", "--timeout", 30, "-s", SCRIPT]
        arguments = [file.name, "once" if once else "cycle", load.pause_ms, connections]
        output = output_of([*command, *options, url, "--", *arguments], seconds + GRACE)
    summary = json.loads(output[output.index("{") : output.rindex("}") + 1])
    if errors := {kind: count for kind, count in summary["errors"].items() if count}:
        raise Invalid(f"wrk saw errors: {errors}")
    return Traffic(
        summary["requests"], summary["seconds"], summary["p99_us"] / 1000, summary["bytes"]
    )


def h2load(url: str, load: Load, plan: list[Request], seconds: int, headers: list[str]) -> Traffic:
    # As many requests in flight as with wrk, but as a browser sends them: several a connection.
    is_h2 = load.protocol == "h2"
    shape = [f"-c{load.connections // 8}", "-m8"] if is_h2 else [f"-c{load.connections}", "--h1"]
    with NamedTemporaryFile("w") as file, NamedTemporaryFile("r") as log:
        file.writelines(f"{url}{request.path}\n" for request in plan)
        file.flush()
        options = [
            f"-D{seconds}" if is_h2 else f"-n{HANDSHAKES * seconds}",
            "-i",
            file.name,
            "--log-file",
            log.name,
        ]
        output = output_of(["h2load", *shape, *headers, *options], seconds + GRACE)
        answers = [line.split() for line in log]
    if f"Application protocol: {'h2' if is_h2 else 'http/1.1'}" not in output:
        raise Invalid(f"h2load did not get its protocol: {output[-300:]}")
    failed = int(re.findall(r"(\d+) failed", output)[0])
    if failed or not answers or any(status != "200" for _, status, _ in answers):
        raise Invalid(f"h2load saw errors: {re.findall('^requests:.*', output, re.MULTILINE)}")
    latencies = sorted(int(microseconds) for _, _, microseconds in answers)
    rate = float(re.findall(r"([\d.]+) req/s", output)[0])
    p99_ms = latencies[len(latencies) * 99 // 100] / 1000
    volume = int(re.findall(r"\((\d+)\) data", output)[0])
    return Traffic(len(answers), len(answers) / rate, p99_ms, volume)
