"""The origin: an nginx that answers `/siteN/CACHING/SIZE/...` with its one file of that size."""

import random
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from .machine import CORES, ProcessGroup, port_of, reserve_port, wait_until
from .probe import answers, ask, connect
from .servers.nginx import nginx_command
from .workload import MIB

# Uncacheable, so that asking a server whether it is up stores nothing.
PING = "/site0/uncacheable/1/ping"


class Origin:
    def __init__(self, nginx: str, directory: Path, sizes: Iterable[int]) -> None:
        self.directory = directory
        directory.mkdir()
        for size in {1, *sizes}:
            self.make_file(size)
        self.holder = reserve_port()
        self.port = port_of(self.holder)
        fresh = 'add_header Cache-Control "max-age=86400";'
        guard = """set $credential $http_authorization$args;
            if ($credential = "") { return 401; }"""
        cachings = {
            "fresh": fresh,
            "varied": f"{fresh} add_header Vary Origin;",
            "uncacheable": "add_header Cache-Control no-store;",
            # Public, so that it is a plain hit where nobody asks the origin.
            "guarded": f'{guard} add_header Cache-Control "public, max-age=86400";',
        }
        # By the digits of the size. See `Setup.tcp_nopush`.
        corking = {"{1,4}": "tcp_nopush on;", "+": "tcp_nopush off;"}
        locations = "\n".join(
            rf'location ~ "^/\w+/{name}/(\d{digits})/" {{ {cork} {headers} try_files /$1 =404; }}'
            for digits, cork in corking.items()
            for name, headers in cachings.items()
        )
        http = f"""
            access_log off;
            default_type application/octet-stream;
            open_file_cache max=64;
            server {{
                listen 127.0.0.1:{self.port} backlog=4096;
                root {directory};
                location = /count {{ stub_status; }}
                location ~ "^/\\w+/text/(\\d+)/" {{
                    default_type text/css; {fresh} try_files /text-$1 =404;
                }}
                location = /admit {{ {guard} {fresh} return 200; }}
                {locations}
            }}"""
        command = nginx_command(nginx, directory, "master_process off;", http)
        self.processes = ProcessGroup(command, [CORES[1]], directory / "output.log", {})
        self.own_requests = 0

    def await_ready(self) -> None:
        def is_ready() -> bool:
            self.processes.check_alive()
            return answers(self.port, PING)

        wait_until("the origin", is_ready)

    def requests(self) -> int:
        """Its own count of the requests that it has had, less those for the count."""
        with closing(connect(self.port)) as connection:
            _, status = ask(connection, "/count")
        self.own_requests += 1
        return int(status.splitlines()[2].split()[2]) - self.own_requests

    def etag(self, path: str) -> str:
        with closing(connect(self.port)) as connection:
            return ask(connection, path)[0].headers["ETag"]

    def make_file(self, size: int) -> None:
        if self.file(size).exists():
            return
        chance = random.Random(size)
        with self.file(size).open("wb") as file:
            for offset in range(0, size, MIB):
                file.write(chance.randbytes(min(MIB, size - offset)))

    def text(self, size: int) -> Path:
        """Made when it is first wanted. It compresses about as well as a style sheet."""
        path, chance = self.directory / f"text-{size}", random.Random(size)
        if not path.exists():
            rule = ".item-{} {{ margin: 0 auto; width: {}px; }}\n"
            rules = (rule.format(n, chance.randrange(1000)) for n in range(size // 30))
            path.write_text("".join(rules)[:size])
        return path

    def file(self, size: int) -> Path:
        return self.directory / str(size)
