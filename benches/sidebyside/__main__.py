"""Finds the programs, runs the rows and writes the reports."""

import os
import platform
import re
import resource
import signal
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory

from .chart import chart
from .fleet import SERVERS, Fleet, entrants
from .machine import CORES, Invalid, find_program, join_client_core, output_of
from .options import PROJECT, Options, parse
from .origin import Origin
from .publish import publish
from .report import as_json, markdown
from .results import Result
from .runner import run_row

CLIENTS = ("wrk", "h2load", "curl", "openssl", "taskset")


def find_programs(options: Options) -> dict[str, str]:
    given = {
        "larder": options.larder,
        "larder-old": options.old_larder,
        "nginx-new": options.new_nginx,
    }
    if "larder" in options.servers and not options.larder:
        if subprocess.call(["cargo", "build", "--release", "--locked"], cwd=PROJECT):
            raise Invalid("larder did not build")
        given["larder"] = str(PROJECT / os.getenv("CARGO_TARGET_DIR", "target") / "release/larder")
    servers = [SERVERS[name][1] for name in options.servers]
    programs = {}
    for name in ("nginx", *CLIENTS, *servers, *(["perf"] if options.perf else [])):
        if not (path := find_program(given.get(name) or name)):
            raise Invalid(f"cannot find {given.get(name) or name}")
        programs[name] = os.path.abspath(path)
    return programs


def circumstances(options: Options, programs: dict[str, str]) -> dict[str, object]:
    processor = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "machine": f"{len(CORES)} cores of {(processor or [platform.machine()])[0]}",
        "kernel": platform.release(),
        "versions": {
            program: output_of([programs[program], kind.version_flag]).splitlines()[0]
            for kind, program in map(SERVERS.__getitem__, options.servers)
        },
        **asdict(options.pace),
    }


def run_rows(options: Options, programs: dict[str, str], results: list[Result]) -> None:
    schedule = [(row, entrants(row, options.servers)) for row in options.rows]
    with ExitStack() as stack:
        temporary = TemporaryDirectory(prefix="larder-bench-", dir=options.directory.resolve())
        directory = Path(stack.enter_context(temporary))
        directory.chmod(0o755)
        sizes = {objects.size for row in options.rows for objects in row.objects}
        origin = Origin(programs["nginx"], directory / "origin", sizes)
        stack.callback(origin.processes.stop)
        origin.await_ready()
        fleet = Fleet(programs, directory, origin)
        stack.callback(fleet.keep_only, [])
        for index, (row, columns) in enumerate(schedule):
            fleet.keep_only(entrant for _, later in schedule[index:] for entrant in later.values())
            profile = options.output / f"{row.name}.perf" if options.perf else None
            results.append(run_row(row, columns, fleet, origin, options.pace, profile))


def main() -> int:
    options = parse()
    if len(CORES) < 2:
        raise Invalid("the server and the client need a core each")
    if os.getuid() != 0 and any(row.setup.file_system for row in options.rows):
        raise Invalid("the slow-* rows need root; choose others with --rows")
    programs = find_programs(options)
    facts = circumstances(options, programs)
    options.output.mkdir(parents=True, exist_ok=True)
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    join_client_core()
    # However it is ended, it stops its servers and reports the rows that it has.
    for ending in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(ending, signal.default_int_handler)
    results: list[Result] = []
    try:
        run_rows(options, programs, results)
    except KeyboardInterrupt:
        print("interrupted", file=sys.stderr)
    (options.output / "results.json").write_text(as_json(results, facts))
    (options.output / "chart.svg").write_text(chart(results))
    print(markdown(results, in_full=True))
    print(f"\nOn {facts['machine']}. results.json and chart.svg are in {options.output}")
    is_whole = len(results) == len(options.rows)
    if options.publish and is_whole:
        publish(results, PROJECT / "docs")
    return int(not is_whole or any(result.faults for result in results))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Invalid as error:
        sys.exit(f"benches/run: {error}")
