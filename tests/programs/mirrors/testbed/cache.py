"""larder as a mirror of one origin, at an address that clients know by name."""

import json
import subprocess
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

from .clients import Settings
from .isolation import CACHE_HOST, FILE_HOST, STAGE, TOKEN_HOST, with_origins
from .origins.base import Origin
from .processes import DEADLINE, await_port, run, spawn

PORT = 8080
URL = f"http://{CACHE_HOST}:{PORT}"


class Larder:
    def __init__(self, binary: str, origin: Origin, more_config: str = "") -> None:
        """`more_config` follows the mirror's keys, so it may add to them or start a route."""
        self.binary = binary
        self.directory = Path(mkdtemp(prefix="larder-", dir=STAGE))
        self.log = self.directory / "log"
        self.process: subprocess.Popen[bytes] | None = None
        path = "/" if origin.kind == "oci" else f"/{origin.kind}/"
        self.base = URL + path
        (self.directory / "larder.toml").write_text(
            f"listen = '127.0.0.1:{PORT}'\n"
            "[[route]]\n"
            f"path = '{path}'\n"
            f"mirror = '{origin.kind}'\n"
            f"origin = '{origin.url}'\n"
            f"file_hosts = ['{FILE_HOST}', '{TOKEN_HOST}']\n"
            f"{more_config}\n"
        )

    def command(self, *arguments: str) -> list[str]:
        config = str(self.directory / "larder.toml")
        return with_origins([self.binary, *arguments, "--config", config])

    def run(self, *arguments: str) -> str:
        return run(self.command(*arguments), self.directory)

    def start(self, *flags: str) -> None:
        self.process = spawn(self.command("serve", *flags), self.log)
        await_port(PORT, self.process)

    def stop(self) -> None:
        if self.process:
            self.process.terminate()
            self.process.wait(DEADLINE)

    def objects(self) -> list[dict[str, Any]]:
        return list(json.loads(self.run("ls", "--long", "--json")))

    def settings(self, client: str) -> Settings:
        """What `larder clients` says, with the machine's files moved to the client's home."""
        [said] = json.loads(self.run("clients", client, "--url", URL, "--json"))
        if not (file := said["file"]):
            return Settings(said["variables"])
        path = file["path"].removeprefix("~/").replace("/etc/", ".config/")
        return Settings(said["variables"], {path: file["contents"].replace("SUITE", "stable")})
