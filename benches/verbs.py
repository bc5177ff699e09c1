#!/usr/bin/env python3
"""Times the verbs on large jobs, each with its peak memory, and prints a Markdown table.

Needs nginx, as the origin. A figure is printed only if the verb's own counts are right.
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from resource import struct_rusage
from tempfile import TemporaryDirectory
from typing import Any

from sidebyside.machine import (
    CORES,
    Invalid,
    ProcessGroup,
    find_program,
    port_of,
    reserve_port,
    wait_until,
)
from sidebyside.origin import Origin
from sidebyside.probe import answers, ask, connect

PAGE, SPECK = 8192, 100
# The log's URLs are drawn from this share of its length, the popular ones often.
LOG_BREADTH = 0.1


def path_of(size: int, number: int) -> str:
    """Ten directories, so that one prefix is a tenth of a set."""
    return f"/site{number % 10}/fresh/{size}/images/2026/{number}.jpg"


def require(what: str, found: object, expected: object) -> None:
    if found != expected:
        raise Invalid(f"{what}: {found}, not {expected}")


def run_verb(command: list[str], output: Path, status: int = 0) -> struct_rusage:
    """Runs it to its end, in the directory of `output`, and gives what it used."""
    environment = {k: v for k, v in os.environ.items() if not k.startswith("LARDER_")}
    log = output.with_name("errors")
    with output.open("w") as printed, log.open("w") as errors:
        verb = subprocess.Popen(
            command, stdout=printed, stderr=errors, cwd=output.parent, env=environment
        )
        _, ending, usage = os.wait4(verb.pid, 0)
    verb.returncode = os.waitstatus_to_exitcode(ending)
    require(f"the status of {command[1]} ({log.read_text()[-300:]})", verb.returncode, status)
    return usage


def print_row(job: str, seconds: float, peak: int) -> None:
    print(f"| {job} | {seconds:.2f} s | {peak / (1 << 20):.0f} MiB |", flush=True)


class Bench:
    def __init__(self, larder: str, origin: Origin, directory: Path) -> None:
        self.larder, self.origin, self.directory = larder, origin, directory
        self.origin_url = f"http://127.0.0.1:{origin.port}"
        self.output = directory / "output"

    def write(self, name: str, lines: Iterable[str]) -> Path:
        with (self.directory / name).open("w") as file:
            file.writelines(f"{line}\n" for line in lines)
        return self.directory / name

    def time(self, job: str, cache: str, *arguments: object, status: int = 0) -> None:
        """Runs a verb to its end. Its output is left in `self.output`."""
        command = [self.larder, *map(str, arguments), "--cache-dir", cache]
        started = time.monotonic()
        usage = run_verb(command, self.output, status)
        print_row(job, time.monotonic() - started, usage.ru_maxrss << 10)

    def report(self, job: str, cache: str, *arguments: object, status: int = 0) -> Any:
        self.time(job, cache, *arguments, "--json", status=status)
        return json.loads(self.output.read_text())

    def lines_printed(self) -> int:
        with self.output.open() as output:
            return sum(1 for _ in output)

    def fill(self, cache: str, count: int, size: int) -> None:
        urls = self.write("urls", (path_of(size, number) for number in range(count)))
        job = f"`warm`, no daemon: {count:,} URLs of {size:,} bytes"
        flags = ["--origin", self.origin_url, "--concurrency", 64]
        require("stored", self.report(job, cache, "warm", urls, *flags)["stored"], count)

    @contextmanager
    def daemon(self, cache: str) -> Iterator[tuple[int, ProcessGroup]]:
        with reserve_port() as public, reserve_port() as admin:
            command = [self.larder, "serve", "--origin", self.origin_url, "--cache-dir", cache]
            command += ["--listen", f"127.0.0.1:{port_of(public)}"]
            command += ["--admin", f"127.0.0.1:{port_of(admin)}"]
            processes = ProcessGroup(command, CORES, self.directory / "daemon.log", {})
            try:
                wait_until("larder", lambda: answers(port_of(admin), "/readyz"))
                yield port_of(public), processes
            finally:
                processes.stop()

    def many_objects(self, count: int) -> None:
        self.fill("many", count, SPECK)
        self.list_and_purge("no daemon", count, 0)
        with self.daemon("many") as (_, processes):
            before = processes.memory()
            self.list_and_purge("through a daemon", count - count // 10, 1)
            status = Path(f"/proc/{processes.leader.pid}/status").read_text()
            peak = int(status.split("VmHWM:")[1].split()[0]) >> 10
            print(f"| that daemon, from {before >> 20} MiB at rest | | {peak} MiB |")
        shutil.rmtree(self.directory / "many")

    def list_and_purge(self, how: str, count: int, site: int) -> None:
        of = f"{how}: {count:,} objects"
        for flags, extra_lines in (("", 0), ("--sort none", 0), ("-l", 2)):
            self.time(f"`{f'ls {flags}'.strip()}`, {of}", "many", "ls", *flags.split())
            require("lines", self.lines_printed(), count + extra_lines)
        groups = self.report(f"`ls --du`, {of}", "many", "ls", "--du")
        require("objects", sum(group["objects"] for group in groups), count)
        require("verified", self.report(f"`verify`, {of}", "many", "verify")["objects"], count)
        prefix, doomed = f"/site{site}/", groups[0]["objects"]
        job = f"`purge --prefix` of {doomed:,}, {of}"
        require("purged", self.report(job, "many", "purge", "--prefix", prefix)["objects"], doomed)

    def long_log(self, length: int) -> None:
        chance, breadth = random.Random(1), length * LOG_BREADTH
        agent = "Mozilla/5.0 (X11; Linux x86_64; rv:140.0) Gecko/20100101 Firefox/140.0"
        seen = bytearray(int(breadth) + 1)

        def line() -> str:
            number = int(breadth * chance.random() ** 3)
            seen[number] = 1
            return (
                f"192.0.2.{number % 250} - - [02/Jan/2027:08:00:00 +0000] "
                f'"GET {path_of(SPECK, number)} HTTP/1.1" 200 {SPECK} "-" "{agent}"'
            )

        log = self.write("access.log", (line() for _ in range(length)))
        distinct, top = seen.count(1), max(1, length // 1000)
        of = f"a log of {length:,} lines, {log.stat().st_size / 1e9:.1f} GB, {distinct:,} URLs"
        flags = ["--origin", self.origin_url, "--concurrency", 64]
        summary = self.report(f"`warm --top {top}`: {of}", "log", "warm", log, "--top", top, *flags)
        require("stored", summary["stored"], top)
        summary = self.report("`warm`: all of that log", "log", "warm", log, *flags)
        require("warmed", summary["stored"] + summary["fresh"], distinct)
        log.unlink()

    def copy_and_serve(self, count: int) -> None:
        """Stops the origin, so it comes last."""
        self.fill("seed", count, PAGE)
        rerun = self.report("the same again, all fresh", "seed", "warm", self.directory / "urls")
        require("fresh", rerun["fresh"], count)
        shutil.copytree(self.directory / "seed", self.directory / "copy")
        self.origin.processes.stop()
        body = self.origin.file(PAGE).read_bytes()
        with self.daemon("copy") as (port, _), closing(connect(port)) as connection:
            for number in range(count):
                response, got = ask(connection, path_of(PAGE, number))
                is_hit = "; hit" in response.headers["Cache-Status"]
                require(path_of(PAGE, number), (is_hit, got == body), (True, True))
        print(f"\nA copy of that directory served {count:,} exact hits with the origin stopped.")


@contextmanager
def rig(binary: str, parent: Path, sizes: Iterable[int]) -> Iterator[tuple[str, Origin, Path]]:
    """larder's full path, a running origin with bodies of these sizes, and a scratch directory."""
    nginx, larder = find_program("nginx"), find_program(binary)
    if not nginx or not larder:
        raise Invalid(f"cannot find {binary if nginx else 'nginx'}")
    with TemporaryDirectory(prefix="larder-bench-", dir=parent.resolve()) as name:
        directory = Path(name)
        directory.chmod(0o755)
        origin = Origin(nginx, directory / "origin", sizes)
        try:
            origin.await_ready()
            yield os.path.abspath(larder), origin, directory
        finally:
            origin.processes.stop()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--larder", default="target/release/larder", help="the binary (default: %(default)s)")
    add("--scale", type=float, default=1, help="a share of the full sizes, for a trial")
    add("--directory", type=Path, default=Path("target"), help="where to put some 4 GB of files")
    options = parser.parse_args()

    def scaled(count: int) -> int:
        return max(1, round(count * float(options.scale) / 10)) * 10

    with rig(options.larder, options.directory, [PAGE, SPECK]) as (larder, origin, directory):
        bench = Bench(larder, origin, directory)
        print("| Job | Time | Peak memory |\n|---|--:|--:|")
        bench.many_objects(scaled(1_000_000))
        bench.long_log(scaled(10_000_000))
        bench.copy_and_serve(scaled(100_000))


if __name__ == "__main__":
    try:
        main()
    except Invalid as error:
        sys.exit(f"benches/verbs.py: {error}")
