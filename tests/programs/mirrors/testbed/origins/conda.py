"""A channel with whole and sharded indexes, whose packages come by signed redirects."""

import bz2
import hashlib
import json
import struct
from typing import Any

from ..isolation import FILE_HOST, INDEX_HOST
from ..packages import PAYLOAD, Package, sha256, tar
from ..processes import pipe
from .base import Origin, Reply, Request, document, json_document, package_file, signed_redirect

CHANNEL = "team"
PLATFORM = "linux-64"


def packed(value: object) -> bytes:
    """MessagePack, in the widest form of each type."""
    match value:
        case int():
            return struct.pack(">BQ", 0xCF, value)
        case str():
            return struct.pack(">BI", 0xDB, len(value.encode())) + value.encode()
        case bytes():
            return struct.pack(">BI", 0xC6, len(value)) + value
        case list():
            return struct.pack(">BI", 0xDD, len(value)) + b"".join(map(packed, value))
        case dict():
            pairs = (packed(key) + packed(item) for key, item in value.items())
            return struct.pack(">BI", 0xDF, len(value)) + b"".join(pairs)
    raise TypeError(value)


def zstd(contents: bytes) -> Reply:
    frame = pipe(["zstd", "--stdout", f"--stream-size={len(contents)}"], contents)
    return document(frame, "application/zstd", "public, max-age=1200")


class Conda(Origin):
    kind = "conda"

    def __init__(self) -> None:
        super().__init__()
        self.records: dict[str, dict[str, Any]] = {}

    def add(self, packages: list[Package]) -> None:
        for package in packages:
            self.add_archive(package)
        self.add_indexes("noarch", self.records)
        self.add_indexes(PLATFORM, {})

    def add_archive(self, package: Package) -> None:
        record = {
            "name": package.name,
            "version": package.version,
            "build": "0",
            "build_number": 0,
            "depends": [f"{name} =={package.version}" for name in package.needs],
            "noarch": "generic",
            "subdir": "noarch",
        }
        members: dict[str, str | bytes] = {
            "info/index.json": json.dumps(record),
            "info/files": f"{package.name}/{PAYLOAD}\n",
            f"{package.name}/{PAYLOAD}": package.payload,
        }
        name, archive = f"{package.name}-{package.version}-0.tar.bz2", bz2.compress(tar(members))
        self.documents[FILE_HOST, f"/signed/{CHANNEL}/noarch/{name}"] = package_file(name, archive)
        sums = {"sha256": sha256(archive), "md5": hashlib.md5(archive).hexdigest()}
        self.records[name] = record | sums | {"size": len(archive)}

    def add_indexes(self, subdir: str, records: dict[str, dict[str, Any]]) -> None:
        whole = json_document({"info": {"subdir": subdir}, "packages": records})
        files = {"repodata.json": whole, "repodata.json.zst": zstd(whole.body)}
        shards = {}
        for name in {record["name"] for record in records.values()}:
            own = {
                file: record | {key: bytes.fromhex(record[key]) for key in ("sha256", "md5")}
                for file, record in records.items()
                if record["name"] == name
            }
            shard = zstd(packed({"packages": own, "packages.conda": {}, "removed": []}))
            shards[name] = bytes.fromhex(sha256(shard.body))
            files[f"shards/{sha256(shard.body)}.msgpack.zst"] = shard
        info = {"subdir": subdir, "base_url": "", "shards_base_url": "./shards/"}
        index = {"version": 1, "info": info, "shards": shards}
        files["repodata_shards.msgpack.zst"] = zstd(packed(index))
        for name, file in files.items():
            self.documents[INDEX_HOST, f"/{CHANNEL}/{subdir}/{name}"] = file

    def answer(self, request: Request) -> Reply:
        if request.host == INDEX_HOST and request.path.endswith(".tar.bz2"):
            return signed_redirect(302, f"/signed{request.path}")
        return super().answer(request)
