"""A sparse index, whose `dl` is on a second host."""

import json

from ..isolation import FILE_HOST, INDEX_HOST
from ..packages import PAYLOAD, Package, gzipped, sha256, tar
from .base import Origin, document, json_document, package_file


class Cargo(Origin):
    kind = "cargo"

    def __init__(self) -> None:
        super().__init__()
        self.lines: dict[str, str] = {}
        config = {"dl": f"http://{FILE_HOST}/crates", "api": self.url}
        self.documents[INDEX_HOST, "/config.json"] = json_document(config)

    def add(self, packages: list[Package]) -> None:
        for package in packages:
            name = package.name
            self.lines[name] = self.lines.get(name, "") + self.add_crate(package) + "\n"
            index = document(self.lines[name], "text/plain", "public, max-age=600")
            self.documents[INDEX_HOST, f"/{name[:2]}/{name[2:4]}/{name}"] = index

    def add_crate(self, package: Package) -> str:
        name, version = package.name, package.version
        manifest = f"[package]\nname = '{name}'\nversion = '{version}'\n[dependencies]\n"
        manifest += "".join(f"{need} = '={version}'\n" for need in package.needs)
        members: dict[str, str | bytes] = {
            f"{name}-{version}/Cargo.toml": manifest,
            f"{name}-{version}/src/lib.rs": "",
            f"{name}-{version}/{PAYLOAD}": package.payload,
        }
        crate = gzipped(tar(members))
        path = f"/crates/{name}/{version}/download"
        self.documents[FILE_HOST, path] = package_file(f"{name}-{version}.crate", crate)
        common = {"features": [], "optional": False, "default_features": True, "kind": "normal"}
        needs = [{"name": need, "req": f"={version}", **common} for need in package.needs]
        line = {"name": name, "vers": version, "deps": needs, "cksum": sha256(crate)}
        return json.dumps({**line, "features": {}, "yanked": False})
