"""What is published, in any format, and the archives that formats are made of."""

import gzip
import hashlib
import io
import random
import tarfile
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

# The one package that clients ask for. It needs the others.
ROOT = "sample"
# The file in each package that shows whose bytes were installed.
PAYLOAD = "payload.bin"

Files = Mapping[str, str | bytes]


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    size: int
    # Each at this same version.
    needs: tuple[str, ...] = ()

    @property
    def payload(self) -> bytes:
        return random.Random(f"{self.name} {self.version}").randbytes(self.size)

    @cached_property
    def payload_digest(self) -> str:
        return sha256(self.payload)


def release(number: int, sizes: tuple[int, ...]) -> list[Package]:
    """The root, of the first size, and a part of each other size."""
    version = f"1.{number}.0"
    parts = [Package(f"part{n}", version, size) for n, size in enumerate(sizes[1:], 1)]
    return [Package(ROOT, version, sizes[0], tuple(part.name for part in parts)), *parts]


def as_bytes(contents: str | bytes) -> bytes:
    return contents.encode() if isinstance(contents, str) else contents


def sha256(contents: str | bytes) -> str:
    return hashlib.sha256(as_bytes(contents)).hexdigest()


def tar(files: Files) -> bytes:
    with io.BytesIO() as buffer:
        with tarfile.open(fileobj=buffer, mode="w", format=tarfile.GNU_FORMAT) as archive:
            for name, contents in files.items():
                member = tarfile.TarInfo(name)
                member.size = len(as_bytes(contents))
                archive.addfile(member, io.BytesIO(as_bytes(contents)))
        return buffer.getvalue()


def gzipped(contents: str | bytes) -> bytes:
    return gzip.compress(as_bytes(contents), compresslevel=1, mtime=0)


def zipped(files: Files) -> bytes:
    with io.BytesIO() as buffer:
        with zipfile.ZipFile(buffer, "w") as archive:
            for name, contents in files.items():
                archive.writestr(zipfile.ZipInfo(name), contents)
        return buffer.getvalue()
