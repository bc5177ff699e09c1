"""The kernel's floor: a canned server that makes a row's system calls, and no other work."""

from pathlib import Path

from ..machine import output_of
from .base import Server

SOURCE = Path(__file__).with_suffix(".c")


class Floor(Server):
    version_flag = "--version"

    def configure(self) -> list[str]:
        binary = self.directory / "floor"
        output_of([self.program, "-O2", "-Wall", "-Wextra", "-Werror", "-o", binary, SOURCE])
        around = self.around
        return [str(binary), str(self.port), str(around.origin_port), str(around.origin_files)]
