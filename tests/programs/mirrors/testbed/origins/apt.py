"""A Debian archive with a pool and indexes by hash. It has no signature, and so no InRelease."""

import lzma
from email.utils import formatdate

from ..isolation import INDEX_HOST, STAGE
from ..packages import PAYLOAD, Package, sha256
from ..processes import run, write_files
from .base import Origin, document, package_file

SUITE = "/debian/dists/stable"
INDEXES = "main/binary-all"


class Apt(Origin):
    kind = "apt"
    url = f"http://{INDEX_HOST}/debian"

    def add(self, packages: list[Package]) -> None:
        plain = "\n".join(map(self.add_deb, packages)).encode()
        packed = lzma.compress(plain)
        release = (
            f"Suite: stable\nComponents: main\nArchitectures: all\nAcquire-By-Hash: yes\n"
            f"Date: {formatdate(usegmt=True)}\nSHA256:\n"
            f" {sha256(plain)} {len(plain)} {INDEXES}/Packages\n"
            f" {sha256(packed)} {len(packed)} {INDEXES}/Packages.xz\n"
        )
        for name, contents in {
            "Release": release.encode(),
            f"{INDEXES}/Packages.xz": packed,
            f"{INDEXES}/by-hash/SHA256/{sha256(packed)}": packed,
        }.items():
            self.documents[INDEX_HOST, f"{SUITE}/{name}"] = document(contents, "text/plain")

    def add_deb(self, package: Package) -> str:
        """Gives its paragraph of the index."""
        # apt escapes these two signs.
        version = f"{package.version}~rc1+b1"
        control = (
            f"Package: {package.name}\nVersion: {version}\nArchitecture: all\n"
            "Maintainer: none\nDescription: sample\n"
        )
        if package.needs:
            control += f"Depends: {', '.join(package.needs)}\n"
        name = f"{package.name}_{version}_all.deb"
        tree = STAGE / "debs" / package.name
        write_files(tree, {"DEBIAN/control": control, f"{package.name}/{PAYLOAD}": package.payload})
        run(["dpkg-deb", "-Znone", "--nocheck", "--build", str(tree), name], tree.parent)
        deb, path = (tree.parent / name).read_bytes(), f"pool/main/{name}"
        self.documents[INDEX_HOST, f"/debian/{path}"] = package_file(name, deb)
        return f"{control}Filename: {path}\nSize: {len(deb)}\nSHA256: {sha256(deb)}\n"
