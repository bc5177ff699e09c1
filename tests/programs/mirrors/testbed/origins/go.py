"""A module proxy that sends archives by signed redirects, and relays a checksum database."""

import base64
import hashlib
import re

from ..isolation import FILE_HOST, INDEX_HOST, STAGE
from ..packages import PAYLOAD, Files, Package, sha256, zipped
from ..processes import pipe, run
from .base import Origin, Reply, Request, document, json_document, package_file, signed_redirect

# The capital is escaped in URLs.
MODULES, ESCAPED_MODULES = "modules.test/Team", "modules.test/!team"
SUMDB = "sums.test"
# The hashes in a full tile.
TILE = 256


def encoded(data: bytes) -> str:
    return base64.b64encode(data).decode()


def directory_hash(files: Files) -> str:
    listing = "".join(f"{sha256(files[name])}  {name}\n" for name in sorted(files))
    return f"h1:{encoded(hashlib.sha256(listing.encode()).digest())}"


def tree_hash(hashes: list[bytes]) -> bytes:
    """The root of RFC 6962's Merkle tree."""
    if len(hashes) == 1:
        return hashes[0]
    left = 1 << ((len(hashes) - 1).bit_length() - 1)
    return hashlib.sha256(b"\1" + tree_hash(hashes[:left]) + tree_hash(hashes[left:])).digest()


class ChecksumDatabase:
    def __init__(self) -> None:
        # Enough that a client reads a full tile too.
        self.records = [f"filler {number}\n" for number in range(TILE - 1)]
        self.key_file = str(STAGE / "sumdb.pem")
        run(["openssl", "genpkey", "-algorithm", "ed25519", "-out", self.key_file])
        public = pipe(["openssl", "pkey", "-in", self.key_file, "-pubout", "-outform", "DER"], b"")
        key = b"\1" + public[-32:]
        self.key_hash = hashlib.sha256(f"{SUMDB}\n".encode() + key).digest()[:4]
        # The value of GOSUMDB.
        self.verifier = f"{SUMDB}+{self.key_hash.hex()}+{encoded(key)}"

    def leaves(self) -> list[bytes]:
        return [hashlib.sha256(b"\0" + record.encode()).digest() for record in self.records]

    def signed_tree(self) -> str:
        note = STAGE / "sumdb.note"
        root = encoded(tree_hash(self.leaves()))
        note.write_text(f"go.sum database tree\n{len(self.records)}\n{root}\n")
        sign = ["openssl", "pkeyutl", "-sign", "-rawin", "-inkey", self.key_file, "-in", str(note)]
        signature = encoded(self.key_hash + pipe(sign, b""))
        return f"{note.read_text()}\n\N{EM DASH} {SUMDB} {signature}\n"

    def tile(self, level: int, number: int, width: int) -> Reply:
        leaves, span = self.leaves(), TILE**level
        starts = [(number * TILE + place) * span for place in range(width)]
        if starts[-1] + span > len(leaves):
            return Reply(404)
        hashes = b"".join(tree_hash(leaves[start : start + span]) for start in starts)
        return document(hashes, "application/octet-stream")


class Go(Origin):
    kind = "go"

    def __init__(self) -> None:
        super().__init__()
        self.sums = ChecksumDatabase()
        self.documents[INDEX_HOST, f"/sumdb/{SUMDB}/supported"] = Reply(200)

    def client_variables(self) -> dict[str, str]:
        return {"GOSUMDB": self.sums.verifier}

    def add(self, packages: list[Package]) -> None:
        first = len(self.sums.records)
        self.sums.records += map(self.add_module, packages)
        tree = self.sums.signed_tree()
        self.documents[INDEX_HOST, f"/sumdb/{SUMDB}/latest"] = document(tree, "text/plain")
        for number, package in enumerate(packages, first):
            path = f"/sumdb/{SUMDB}/lookup/{ESCAPED_MODULES}/{package.name}@v{package.version}"
            proof = f"{number}\n{self.sums.records[number]}\n{tree}"
            self.documents[INDEX_HOST, path] = document(proof, "text/plain")

    def add_module(self, package: Package) -> str:
        """Gives its record in the checksum database."""
        module, version = f"{MODULES}/{package.name}", f"v{package.version}"
        go_mod = f"module {module}\ngo 1.21\n"
        go_mod += "".join(f"require {MODULES}/{name} {version}\n" for name in package.needs)
        imports = "".join(f'import _ "{MODULES}/{name}"\n' for name in package.needs)
        members: dict[str, str | bytes] = {
            f"{module}@{version}/go.mod": go_mod,
            f"{module}@{version}/code.go": f"package {package.name}\n{imports}",
            f"{module}@{version}/{PAYLOAD}": package.payload,
        }
        base = f"/{ESCAPED_MODULES}/{package.name}"
        info = json_document({"Version": version, "Time": "2020-01-01T00:00:00Z"})
        versions = "".join(f"v{it.version}\n" for it in self.published[package.name])
        for name, reply in {
            "@latest": info,
            "@v/main.info": info,
            "@v/list": document(versions, "text/plain", "public, max-age=60"),
            f"@v/{version}.info": info,
            f"@v/{version}.mod": document(go_mod, "text/plain", "public, max-age=10800"),
        }.items():
            self.documents[INDEX_HOST, f"{base}/{name}"] = reply
        archive = package_file(f"{package.name}-{version}.zip", zipped(members))
        self.documents[FILE_HOST, f"/signed{base}/@v/{version}.zip"] = archive
        return (
            f"{module} {version} {directory_hash(members)}\n"
            f"{module} {version}/go.mod {directory_hash({'go.mod': go_mod})}\n"
        )

    def answer(self, request: Request) -> Reply:
        if request.host == INDEX_HOST and request.path.endswith(".zip"):
            return signed_redirect(302, f"/signed{request.path}")
        if tile := re.fullmatch(rf"/sumdb/{SUMDB}/tile/8/(\d)/(\d+)(?:\.p/(\d+))?", request.path):
            return self.sums.tile(int(tile[1]), int(tile[2]), int(tile[3] or TILE))
        return super().answer(request)
