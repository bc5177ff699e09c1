#!/usr/bin/env python3
"""Measures the mirrors with real clients, and prints Markdown tables. Needs root and two cores.

All runs in namespaces with only loopback, against the origins of tests/programs/mirrors.
PATH needs the clients that .ci/run installs, wrk, docker-registry, verdaccio, and devpi-server
from a virtual environment that has proxpi and gunicorn too.
"""

import argparse
import json
import os
import re
import shutil
import statistics
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from urllib.request import Request, urlopen

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests/programs/mirrors"))

from testbed.cache import PORT, URL, Larder
from testbed.clients import CLIENTS, Machine, Settings
from testbed.isolation import (
    CACHE_HOST,
    INDEX_HOST,
    STAGE,
    rerun_isolated,
    set_stage,
    with_origins,
)
from testbed.origins import npm, pypi
from testbed.origins.base import Origin, document
from testbed.packages import Package, release
from testbed.processes import Failed, await_port, run

from sidebyside.machine import CORES, Invalid, ProcessGroup, join_client_core, output_of

KIB = 1024
CROWD, CROWD_SIZES = 50, (2048 * KIB, 200 * KIB, 2 * KIB)
# Seconds before the origin sends a package, so that the crowd's downloads overlap.
CROWD_DELAY = 0.3
# The versions in a small index and in a large one.
INDEX_LENGTHS = (10, 5000)
HIT_ROUNDS = 3
PACKAGE_SIZES = (2048 * KIB, *[300 * KIB] * 4, *[30 * KIB] * 15)
LAYER_SIZES = (30 * KIB * KIB, 10 * KIB * KIB, 2048 * KIB, 30 * KIB, 2 * KIB)
# Each package's index lists this many.
VERSIONS = 30
WARM_UPS, INSTALLS = 3, 5


def locate(program: str) -> str:
    if not (path := shutil.which(program)):
        raise Invalid(f"cannot find {program}")
    return os.path.abspath(path)


@contextmanager
def serving(
    command: list[str], directory: Path, variables: dict[str, str] | None = None
) -> Iterator[ProcessGroup]:
    """A server on the cache's port, with one core."""
    environment = {"HOME": str(directory), **(variables or {})}
    server = ProcessGroup(command, CORES[:1], directory / "log", environment)
    try:
        await_port(PORT, server.leader)
        yield server
    except Failed as error:
        raise Invalid(f"{error}\nThe server's log ends: {server.log.read_text()[-500:]}") from error
    finally:
        server.stop()


def crowds(binary: str) -> None:
    # Nothing is timed, so the clients may have every core.
    os.sched_setaffinity(0, CORES)
    print(f"| {CROWD} clean installs at once | Package files | Fetched from the origin |")
    print("|---|--:|--:|")
    for name in CLIENTS:
        with closing(CLIENTS[name].origin()) as origin:
            crowd(binary, name, origin)
            files, fetches = len(origin.downloads), origin.downloads.total()
            print(f"| {name} | {files} | {fetches} |", flush=True)


def crowd(binary: str, client: str, origin: Origin) -> None:
    packages, larder = release(1, CROWD_SIZES), Larder(binary, origin)
    origin.publish(packages)
    origin.delay = CROWD_DELAY
    settings = larder.settings(client)
    machines = [Machine(CLIENTS[client], settings, origin) for _ in range(CROWD)]
    with serving(larder.command("serve"), larder.directory), ThreadPoolExecutor(CROWD) as pool:
        list(pool.map(lambda machine: machine.install(packages), machines))
    for machine in machines:
        shutil.rmtree(machine.home)


def index_hits(binary: str) -> None:
    print("| Server CPU for a hit | Bytes | Rewritten index | Plain file | Ratio |")
    print("|---|--:|--:|--:|--:|")
    kinds = ((pypi.Pypi, "{}/", pypi.JSON), (npm.Npm, "@scope%2f{}", npm.ABBREVIATED))
    for kind, index_path, form in kinds:
        with closing(kind()) as origin:
            plain_route = f"[[route]]\npath = '/plain/'\norigin = 'http://{INDEX_HOST}'"
            larder = Larder(binary, origin, plain_route)
            with serving(larder.command("serve"), larder.directory) as server:
                for length in INDEX_LENGTHS:
                    name = f"versions{length}"
                    origin.publish([Package(name, f"1.{n}.0", 1) for n in range(length)])
                    path = larder.base.removeprefix(URL) + index_path.format(name)
                    row = compare_hits(server, origin, path, {"Accept": form})
                    print(f"| {origin.kind}, {length:,} versions | {row} |", flush=True)


def compare_hits(server: ProcessGroup, origin: Origin, path: str, headers: dict[str, str]) -> str:
    """The plain file has the very bytes of the rewritten index, and is asked for alike."""

    def get(path: str) -> bytes:
        with urlopen(Request(URL + path, headers=headers)) as response:
            return bytes(response.read())

    index, plain = get(path), f"/plain/{len(origin.documents)}"
    if URL.encode() not in index:
        raise Invalid(f"{path} was not rewritten")
    origin.documents[INDEX_HOST, plain] = document(index, "application/json", "max-age=3600")
    if get(plain) != index:
        raise Invalid(f"{plain} has other bytes")
    asked = len(origin.log)
    costs: dict[str, list[float]] = {path: [], plain: []}
    for _ in range(HIT_ROUNDS):
        for target, seconds in costs.items():
            seconds.append(cost_of_hit(server, target, headers))
    if len(origin.log) != asked:
        raise Invalid(f"not all were hits:\n{origin.transcript()}")
    rewritten, unchanged = (statistics.median(seconds) * 1e6 for seconds in costs.values())
    return f"{len(index):,} | {rewritten:.1f} µs | {unchanged:.1f} µs | {rewritten / unchanged:.2f}"


def cost_of_hit(server: ProcessGroup, path: str, headers: dict[str, str]) -> float:
    flags = [f"-H{name}: {value}" for name, value in headers.items()]
    before = server.cpu_seconds()
    output = output_of(["wrk", "-t1", "-c16", "-d1", *flags, URL + path])
    if "Non-2xx" in output or "Socket errors" in output:
        raise Invalid(output)
    return (server.cpu_seconds() - before) / int(re.findall(r"(\d+) requests in", output)[0])


@contextmanager
def larder_mirror(binary: str, origin: Origin) -> Iterator[tuple[ProcessGroup, str]]:
    """This and the four below give a running server, and the URL for its clients."""
    larder = Larder(binary, origin)
    with serving(larder.command("serve"), larder.directory) as server:
        yield server, larder.base


@contextmanager
def proxpi(origin: Origin, directory: Path) -> Iterator[tuple[ProcessGroup, str]]:
    gunicorn = str(Path(locate("devpi-server")).resolve().with_name("gunicorn"))
    command = [gunicorn, "--threads", "8", "--bind", f"127.0.0.1:{PORT}", "proxpi.server:app"]
    variables = {
        "PROXPI_INDEX_URL": f"{origin.url}/",
        "PROXPI_CACHE_DIR": str(directory / "cache"),
        "PROXPI_LOGGING_LEVEL": "WARNING",
        # Past this, it sends the client to the origin.
        "PROXPI_DOWNLOAD_TIMEOUT": "60",
    }
    with serving(with_origins(command), directory, variables) as server:
        yield server, f"{URL}/index/"


@contextmanager
def devpi(origin: Origin, directory: Path) -> Iterator[tuple[ProcessGroup, str]]:
    state = ["--serverdir", str(directory / "state")]
    run(["devpi-init", "--no-root-pypi", *state])
    logging = directory / "logging.json"
    logging.write_text(json.dumps({"version": 1, "root": {"level": "WARNING"}}))
    command = ["devpi-server", *state, "--port", str(PORT), "--logger-cfg", str(logging)]
    with serving(with_origins([*command, "--host", "127.0.0.1"]), directory) as server:
        index = json.dumps({"type": "mirror", "mirror_url": f"{origin.url}/"}).encode()
        # The user root, who starts with no password.
        headers = {"Authorization": "Basic cm9vdDo=", "Accept": "application/json"}
        urlopen(Request(f"{URL}/root/mirror", index, headers, method="PUT")).close()
        yield server, f"{URL}/root/mirror/+simple/"


@contextmanager
def verdaccio(origin: Origin, directory: Path) -> Iterator[tuple[ProcessGroup, str]]:
    config = {
        "storage": "storage",
        "listen": f"127.0.0.1:{PORT}",
        "uplinks": {"origin": {"url": origin.url}},
        "packages": {"**": {"access": "$all", "proxy": "origin"}},
        "log": {"type": "stdout", "level": "warn"},
    }
    (directory / "config.yaml").write_text(json.dumps(config))
    command = with_origins(["verdaccio", "--config", str(directory / "config.yaml")])
    with serving(command, directory, {"NODE_ENV": "production"}) as server:
        yield server, f"{URL}/"


@contextmanager
def docker_registry(origin: Origin, directory: Path) -> Iterator[tuple[ProcessGroup, str]]:
    config = {
        "version": "0.1",
        "log": {"level": "warn", "accesslog": {"disabled": True}},
        "storage": {
            "filesystem": {"rootdirectory": str(directory)},
            "cache": {"blobdescriptor": "inmemory"},
        },
        "http": {"addr": f"127.0.0.1:{PORT}"},
        "proxy": {"remoteurl": origin.url},
    }
    (directory / "config.yml").write_text(json.dumps(config))
    with serving(with_origins(["docker-registry", "serve", "config.yml"]), directory) as server:
        yield server, f"{URL}/"


PEERS = {
    "uv": {"proxpi": proxpi, "devpi": devpi},
    "npm": {"Verdaccio": verdaccio},
    "skopeo": {"docker-registry": docker_registry},
}


def warm_installs(binary: str) -> None:
    print("| Server CPU for a warm install | larder | Beside | Its CPU | Ratio |")
    print("|---|--:|---|--:|--:|")
    for client, peers in PEERS.items():
        with closing(CLIENTS[client].origin()) as origin:
            is_image = origin.kind == "oci"
            sizes = LAYER_SIZES if is_image else PACKAGE_SIZES
            for number in range(1, 1 if is_image else VERSIONS):
                origin.publish(release(number, (1,) * len(sizes)))
            packages = release(VERSIONS, sizes)
            origin.publish(packages)
            job = f"{client}: {len(sizes)} {'layers' if is_image else 'packages'}"
            job += f", {sum(sizes) / KIB / KIB:.0f} MiB"
            with larder_mirror(binary, origin) as (server, url):
                own = cost_of_install(server, url, client, origin, packages)
            for name, peer in peers.items():
                with peer(origin, Path(mkdtemp(dir=STAGE))) as (server, url):
                    other = cost_of_install(server, url, client, origin, packages)
                figures = f"{own * 1000:.1f} ms | {name} | {other * 1000:.1f} ms"
                print(f"| {job} | {figures} | {other / own:.1f} |", flush=True)


def cost_of_install(
    server: ProcessGroup, url: str, client: str, origin: Origin, packages: list[Package]
) -> float:
    """The mean, with each install on a clean client."""
    registries = (
        f"[[registry]]\nprefix = '{INDEX_HOST}'\n"
        f"location = '{CACHE_HOST}:{PORT}'\ninsecure = true\n"
    )
    settings = Settings(
        # An audit is only passed on, and Verdaccio would send it to the public registry.
        {"UV_DEFAULT_INDEX": url, "npm_config_registry": url, "npm_config_audit": "false"},
        {".config/containers/registries.conf": registries},
    )

    def install(count: int) -> None:
        for _ in range(count):
            machine = Machine(CLIENTS[client], settings, origin)
            machine.install(packages)
            shutil.rmtree(machine.home)

    install(WARM_UPS)
    pulled, before = origin.package_bytes, server.cpu_seconds()
    install(INSTALLS)
    if origin.package_bytes != pulled:
        raise Invalid(f"{client}'s installs from {url} were not warm: {origin.downloads}")
    return (server.cpu_seconds() - before) / INSTALLS


TABLES: dict[str, Callable[[str], None]] = {
    "hits": index_hits,
    "installs": warm_installs,
    "crowds": crowds,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--larder", default="target/release/larder", help="the binary (default: %(default)s)")
    add("--only", choices=TABLES, help="one of the tables")
    add("--directory", type=Path, default=Path("target"), help="where to put some 2 GB of files")
    options = parser.parse_args()
    rerun_isolated()
    larder = locate(options.larder)
    if options.only in (None, "installs"):
        for peer in ("devpi-server", "verdaccio"):
            locate(peer)
    with TemporaryDirectory(prefix="larder-mirrors-", dir=options.directory.resolve()) as name:
        set_stage(Path(name))
        for table in [options.only] if options.only else TABLES:
            join_client_core()
            TABLES[table](larder)
            print()


if __name__ == "__main__":
    try:
        main()
    except Invalid as error:
        sys.exit(f"benches/mirrors.py: {error}")
