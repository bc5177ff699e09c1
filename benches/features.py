#!/usr/bin/env python3
"""Times mirrors, site features, large configs, disks and monitoring, and prints a Markdown table.

Needs nginx, as an origin. Times are larder's CPU: the daemon's, plus the command's if there is one.
A figure is printed only if statuses and counts were right. Two values of --scale show the growth.
Peak memory is the daemon's, or else the command's, which reads no lower than this script's own.
"""

import argparse
import base64
import hashlib
import json
import os
import random
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from http.client import HTTPResponse
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import chain
from pathlib import Path
from tempfile import mkdtemp
from threading import Thread
from typing import Any

from sidebyside.machine import (
    CORES,
    Invalid,
    ProcessGroup,
    port_of,
    reserve_port,
    wait_until,
)
from sidebyside.origin import Origin
from sidebyside.probe import answers, connect
from verbs import SPECK, path_of, require, rig, run_verb

MB = 1_000_000
HITS = 1000
PIECE = 1 << 20
PYPI_JSON = "application/vnd.pypi.simple.v1+json"


class Documents(ThreadingHTTPServer):
    """The origin for what nginx's lacks: indexes, blobs, tagged pages and uploads."""

    request_queue_size = 256

    def __init__(self, directory: Path) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.directory, self.url = directory, f"http://127.0.0.1:{self.server_port}"
        self.files: dict[str, tuple[Path, str]] = {}
        Thread(target=self.serve_forever, daemon=True).start()

    def publish(self, path: str, media_type: str, pieces: Iterable[str]) -> Path:
        file = self.directory / f"document-{len(self.files)}"
        with file.open("w") as output:
            output.writelines(pieces)
        self.files[path] = file, media_type
        return file


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True
    server: Documents

    def answer(self, length: int, headers: Mapping[str, str]) -> None:
        self.send_response(200)
        for name, value in {**headers, "Content-Length": str(length)}.items():
            self.send_header(name, value)
        self.end_headers()

    def do_GET(self) -> None:
        fresh = {"Cache-Control": "max-age=3600"}
        if self.path not in self.server.files:
            self.answer(0, {**fresh, "Surrogate-Key": self.path.split("/")[1]})
            return
        file, media_type = self.server.files[self.path]
        self.answer(file.stat().st_size, {**fresh, "Content-Type": media_type})
        with file.open("rb") as body:
            self.connection.sendfile(body)

    def do_PUT(self) -> None:
        length, received = int(self.headers["Content-Length"]), 0
        while piece := self.rfile.read(min(PIECE, length - received)):
            received += len(piece)
        self.answer(0, {"Received": str(received)})

    def log_message(self, format: str, *arguments: object) -> None:
        """The table is the only output."""


class Larder:
    """A config, and the daemon and commands that use it."""

    def __init__(self, binary: str, directory: Path, config: str) -> None:
        self.binary, self.directory = binary, directory
        self.holders = reserve_port(), reserve_port()
        self.port, self.admin_port = map(port_of, self.holders)
        self.config, self.output = directory / "larder.toml", directory / "output"
        ports = f"listen = '127.0.0.1:{self.port}'\nadmin = '127.0.0.1:{self.admin_port}'"
        (directory / "token").write_text(token := os.urandom(16).hex())
        self.config.write_text(f"{ports}\nadmin_token.file = 'token'\n{config}")
        self.login = {"Authorization": f"Bearer {token}"}
        self.daemon: ProcessGroup | None = None
        self.connection = connect(self.port)
        self.command_seconds, self.command_peak = 0.0, 0
        # The length of the last answer's body.
        self.received = 0

    @contextmanager
    def serving(self) -> Iterator[None]:
        command = [self.binary, "serve", "--config", str(self.config)]
        daemon = self.daemon = ProcessGroup(command, CORES, self.directory / "log", {})

        def is_ready() -> bool:
            daemon.check_alive()
            return answers(self.admin_port, "/readyz")

        try:
            wait_until("larder", is_ready)
            yield
        finally:
            self.connection.close()
            daemon.stop()
            self.daemon = None

    def seconds(self) -> float:
        return self.command_seconds + (self.daemon.cpu_seconds() if self.daemon else 0)

    def print_row(self, job: str, seconds: float) -> None:
        peak = self.command_peak
        if self.daemon:
            status = Path(f"/proc/{self.daemon.leader.pid}/status").read_text()
            peak = int(status.split("VmHWM:")[1].split()[0])
        time = f"{seconds * 1e3:,.1f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.0f} µs"
        print(f"| {job} | {time} | {peak >> 10} MiB |", flush=True)

    @contextmanager
    def timed(self, job: str, repeats: int = 1) -> Iterator[None]:
        if self.daemon:
            # Starts the count of peak memory again.
            Path(f"/proc/{self.daemon.leader.pid}/clear_refs").write_text("5")
        before = self.seconds()
        yield
        self.print_row(job, (self.seconds() - before) / repeats)

    def run(self, *arguments: object) -> None:
        command = [self.binary, *map(str, arguments), "--config", str(self.config)]
        usage = run_verb(command, self.output)
        self.command_seconds += usage.ru_utime + usage.ru_stime
        self.command_peak = usage.ru_maxrss

    def report(self, *arguments: object) -> Any:
        self.run(*arguments, "--json")
        return json.loads(self.output.read_text())

    def ask(
        self,
        path: str,
        headers: Mapping[str, str] | None = None,
        method: str = "GET",
        body: Iterable[bytes] | None = None,
    ) -> HTTPResponse:
        """Reads the whole answer, which must be a 200."""
        self.connection.request(method, path, body, dict(headers or {}))
        response = self.connection.getresponse()
        self.received = sum(map(len, iter(lambda: response.read(PIECE), b"")))
        require(f"the answer to {method} {path}", (response.status, response.length or 0), (200, 0))
        return response

    def hits(self, job: str, path: str, headers: Mapping[str, str] | None = None) -> None:
        self.ask(path, headers)
        with self.timed(job, HITS):
            for _ in range(HITS):
                require_status(self.ask(path, headers), "; hit")

    def admin(self, path: str, order: object = None, most: int | None = None) -> bytes:
        with closing(connect(self.admin_port)) as connection:
            method, body = ("GET", None) if order is None else ("POST", json.dumps(order))
            connection.request(method, path, body, self.login)
            response = connection.getresponse()
            require(f"the status of {path}", response.status, 200)
            return response.read(most)

    def watch(self, of: str) -> None:
        for path in ("/metrics", "/stats"):
            with self.timed(f"`{path}`, {of}", 10):
                for _ in range(10):
                    self.admin(path)
        with self.timed(f"`stats`, {of}"):
            self.run("stats")


def require_status(response: HTTPResponse, part: str) -> None:
    status = response.headers["Cache-Status"]
    require(f"whether {status!r} has {part!r}", part in status, True)


def sha256(text: object) -> str:
    return hashlib.sha256(str(text).encode()).hexdigest()


class Bench:
    def __init__(self, binary: str, origin: Origin, directory: Path, scale: float) -> None:
        self.binary, self.origin, self.directory, self.scale = binary, origin, directory, scale
        self.documents = Documents(directory)
        self.route = f"[[route]]\norigin = 'http://127.0.0.1:{origin.port}'\n"
        self.documents_route = f"[[route]]\norigin = '{self.documents.url}'\n"

    def scaled(self, count: int) -> int:
        return max(1, round(count * self.scale))

    def larder(self, config: str) -> Larder:
        return Larder(self.binary, Path(mkdtemp(dir=self.directory)), config)

    def indexes(self) -> None:
        url, count = self.documents.url, self.scaled(100_000)

        def version(n: int) -> str:
            dist = {"tarball": f"{url}/big/-/big-1.{n}.0.tgz", "shasum": sha256(n)[:40]}
            needs = {f"helper-{n % 89 + i}": f"^{i}.{n % 7}.0" for i in range(12)}
            fields = {"name": "big", "version": f"1.{n}.0", "dependencies": needs, "dist": dist}
            return f'{"," if n else ""}"1.{n}.0":{json.dumps(fields)}'

        def wheel(n: int) -> tuple[str, str]:
            name = f"big-1.{n}.0-cp312-cp312-manylinux_2_17_x86_64.whl"
            return name, f"{url}/packages/{sha256(-n)}/{name}"

        def file(n: int) -> str:
            fields = {"filename": wheel(n)[0], "url": wheel(n)[1], "hashes": {"sha256": sha256(n)}}
            return ("," if n else "") + json.dumps(fields)

        def link(n: int) -> str:
            return f'<a href="{wheel(n)[1]}#sha256={sha256(n)}">{wheel(n)[0]}</a><br>\n'

        forms = (
            ("npm", "/big", "application/json", '{"versions":{', version, count, "}}"),
            ("pypi", "/json/", PYPI_JSON, '{"files":[', file, count * 3 // 2, "]}"),
            ("pypi", "/html/", "text/html", "<html><body>", link, count * 2, "</body></html>"),
        )
        for kind, path, media_type, start, entry, length, end in forms:
            pieces = chain([start], map(entry, range(length)), [end])
            size = self.documents.publish(path, media_type, pieces).stat().st_size
            # A longer name than the origin's, so that the length shows a rewrite.
            keys = f"mirror = '{kind}'\npublic_url = 'http://mirror.example.test'"
            larder = self.larder(self.documents_route + keys)
            job = f"A miss on {size / MB:.3g} MB of {kind} index as `{media_type}`, rewritten"
            with larder.serving(), larder.timed(job):
                larder.ask(path, {"Accept": media_type})
                require("whether it was rewritten", larder.received > size, True)

    def digests(self) -> None:
        size = self.scaled(500) * MB
        blob = self.documents.publish("/blob", "binary/data", ("x" * MB for _ in range(size // MB)))
        with blob.open("rb") as file:
            path = f"/v2/app/blobs/sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"
        self.documents.files[path] = self.documents.files["/blob"]
        for how, keys in (("on a plain route", ""), ("with its digest checked", "mirror = 'oci'")):
            larder = self.larder(self.documents_route + keys)
            with larder.serving(), larder.timed(f"A miss on a blob of {size // MB} MB, {how}"):
                larder.ask(path)
            with larder.timed("`verify` of it"):
                require("verified", larder.report("verify")["damaged"], 0)

    def lockfile(self) -> None:
        count, packages = self.scaled(5000), {}
        for name in (f"package-{n}" for n in range(count)):
            path = f"/{name}/-/{name}-1.0.0.tgz"
            tarball = self.documents.publish(path, "binary/data", [name * 1000]).read_bytes()
            integrity = f"sha512-{base64.b64encode(hashlib.sha512(tarball).digest()).decode()}"
            dist = {"tarball": self.documents.url + path, "integrity": integrity}
            index = {"name": name, "versions": {"1.0.0": {"version": "1.0.0", "dist": dist}}}
            self.documents.publish(f"/{name}", "application/json", [json.dumps(index)])
            entry = {"version": "1.0.0", "resolved": dist["tarball"], "integrity": integrity}
            packages[f"node_modules/{name}"] = entry
        larder = self.larder(f"{self.documents_route}mirror = 'npm'")
        lock = larder.directory / "package-lock.json"
        lock.write_text(json.dumps({"lockfileVersion": 3, "packages": packages}))
        for job in (f"`warm` of a lockfile of {count:,} packages", "the same again"):
            with larder.timed(job):
                summary = larder.report("warm", lock)
                require("warmed", (summary["packages"], summary["failed"]), (count, 0))

    def compression(self) -> None:
        larder = self.larder(f"{self.route}compress = true")
        with larder.serving():
            for size, files in ((10_000, 200), (self.scaled(30 * MB), 1)):
                self.origin.text(size)
                paths = [f"/site0/text/{size}/{n}.css" for n in range(files)]
                for path in paths:
                    larder.ask(path)
                for coding in ("zstd", "br", "gzip"):
                    with larder.timed(f"The first `{coding}` of {size / MB:g} MB of text", files):
                        for path in paths:
                            sent = larder.ask(path, {"Accept-Encoding": coding}).headers
                            require("the coding", sent["Content-Encoding"], coding)

    def credentials(self) -> None:
        larder, count = self.larder(f"{self.route}authorize = 'origin'"), self.scaled(5000)
        with larder.serving():
            passes = {
                f"A check of each of {count:,} credentials": "fwd=",
                "A hit with each": "; hit",
            }
            for job, status in passes.items():
                with larder.timed(job, count):
                    for n in range(count):
                        login = {"Authorization": f"Bearer {sha256(n)}"}
                        require_status(larder.ask(f"/a/guarded/{SPECK}/", login), status)

    def site(self) -> None:
        path, chance = path_of(SPECK, 0), random.Random(1)
        networks = [
            f"10.{chance.randrange(256)}.{chance.randrange(256)}.0/24"
            for _ in range(self.scaled(10_000))
        ]
        cookies = {"Cookie": "; ".join(f"_ga{n}=GA1.2.{n}" for n in range(self.scaled(200)))}
        cases: tuple[tuple[str, str, dict[str, str]], ...] = (
            ("A plain hit, one at a time", "", {}),
            (f"A hit past `deny` of {len(networks):,} networks", f"deny = {networks}", {}),
            ("A hit under `allow` of as many", f"allow = {[*networks, '127.0.0.1']}", {}),
            (f"A hit with {self.scaled(200)} cookies dropped", "cookies.drop = ['_ga*']", cookies),
        )
        for job, keys, headers in cases:
            larder = self.larder(self.route + keys)
            with larder.serving():
                larder.hits(job, path, headers)

    def uploads(self) -> None:
        for how, keys in (("streamed", ""), ("buffered", "buffer_uploads = true")):
            larder = self.larder(self.documents_route + keys)
            with larder.serving():
                for size, count in ((1000, 200), (100_000, 200), (self.scaled(100) * MB, 1)):
                    body = [bytes(min(size, MB))] * max(1, size // MB)
                    with larder.timed(f"An upload of {size / MB:g} MB, {how}", count):
                        for _ in range(count):
                            got = larder.ask("/up", {"Content-Length": str(size)}, "PUT", body)
                            require("received", got.headers["Received"], str(size))

    def large_configs(self) -> None:
        count = self.scaled(1000)
        rule = "[[route.rule]]\npath = '/site{}/*.{{jpg,png}}'\n{}\n"
        by_host = self.route + "host = 's{}.test'\npreserve_host = true\n"
        configs = {
            "routes by path": "".join(f"{self.route}path = '/site{n}/'\n" for n in range(count)),
            "routes by host": "".join(by_host.format(n) for n in range(count)),
            "rules": self.route + "".join(rule.format(n, "query = 'drop'") for n in range(count)),
            "rules with `deny`": self.route
            + "".join(rule.format(n, "deny = '10.0.0.0/8'") for n in range(count)),
        }
        for name, config in configs.items():
            larder, of = self.larder(config), f"{count:,} {name}"
            sites = [(f"/site{n}/fresh/{SPECK}/a.jpg", f"s{n}.test") for n in range(count)]
            path, host = sites[-1]
            with larder.timed(f"`check`, {of}"):
                larder.run("check")
            with larder.serving():
                larder.hits(f"A hit, {of}", path, {"Host": host})
                with larder.timed(f"`reload`, {of}"):
                    larder.run("reload")
                with larder.timed(f"`explain`, {of}"):
                    larder.run("explain", f"http://{host}{path}")
                if name.startswith("routes"):
                    for own_path, own_host in sites:
                        larder.ask(own_path, {"Host": own_host})
                    larder.watch(of)
                    with larder.timed(f"`ls` of an object on each of {of}"):
                        larder.run("ls")
                    with larder.timed(f"`purge` of a bare path, {of}"):
                        require("purged", larder.report("purge", path)["objects"], 1)

    def disks(self) -> None:
        count = self.scaled(20_000) * 10
        disks = "".join(f"[[disk]]\npath = 'disk{n}'\nmax_size = '1G'\n" for n in range(4))
        tagged = f"{self.documents_route}path = '/tagged/'\n"
        larder = self.larder(f"purge_from = '127.0.0.1'\n{disks}{tagged}{self.route}")
        urls, of = larder.directory / "urls", f"{count:,} objects on 4 disks"
        with urls.open("w") as file:
            file.writelines(f"{path_of(SPECK, n)}\n" for n in range(count))
        with larder.timed(f"`warm`, {of}"):
            require("stored", larder.report("warm", urls, "--concurrency", 64)["stored"], count)
        with larder.timed(f"`ls`, {of}"):
            larder.run("ls")
        with larder.timed(f"`verify`, {of}"):
            require("verified", larder.report("verify")["objects"], count)
        before = larder.seconds()
        with larder.serving():
            # It is answered once the index has loaded.
            larder.admin("/explain", {"url": "/"})
            larder.print_row(f"Start-up, {of}", larder.seconds() - before)
            larder.watch(of)
            with larder.timed(f"The dashboard's list, {of}"):
                larder.admin("/objects?prefix=/site1/", most=20_000)
            with larder.timed(f"Its preview of a purge of a tenth, {of}"):
                preview = larder.admin("/purge", {"prefixes": ["/site1/"], "dry_run": True})
                require("previewed", json.loads(preview)["objects"], count // 10)
            purges: tuple[tuple[str, str, dict[str, str]], ...] = (
                ("a URL", "/tagged/a", {}),
                ("a prefix", "/tagged/*", {}),
                ("a tag", "/", {"Surrogate-Key": "tagged"}),
            )
            for name, path, headers in purges:
                larder.ask("/tagged/a")
                with larder.timed(f"`PURGE` of {name}, {of}", 10):
                    for _ in range(10):
                        larder.ask(path, headers, "PURGE")
                require_status(larder.ask("/tagged/a"), "fwd=uri-miss")


GROUPS = {
    group.__name__: group
    for group in (
        Bench.large_configs,
        Bench.disks,
        Bench.digests,
        Bench.lockfile,
        Bench.indexes,
        Bench.credentials,
        Bench.site,
        Bench.uploads,
        # Last, since making its text raises this script's memory, and with it each command's peak.
        Bench.compression,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--larder", default="target/release/larder", help="the binary (default: %(default)s)")
    add("--scale", type=float, default=1, help="a share of the full sizes")
    add("--directory", type=Path, default=Path("target"), help="where to put some 3 GB of files")
    add("--only", nargs="+", choices=GROUPS, default=GROUPS, help="these groups of rows")
    options = parser.parse_args()
    with rig(options.larder, options.directory, [SPECK]) as (larder, origin, directory):
        bench = Bench(larder, origin, directory, options.scale)
        print("| Job | CPU | Peak memory |\n|---|--:|--:|")
        for group in options.only:
            GROUPS[group](bench)


if __name__ == "__main__":
    try:
        main()
    except Invalid as error:
        sys.exit(f"benches/features.py: {error}")
