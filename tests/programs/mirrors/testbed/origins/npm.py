"""A registry with full and abbreviated documents, scopes and audits."""

import base64
import hashlib
import json
from typing import Any

from ..isolation import INDEX_HOST
from ..packages import PAYLOAD, ROOT, Package, gzipped, tar
from .base import Origin, Reply, Request, json_document, package_file

ABBREVIATED = "application/vnd.npm.install-v1+json"
LONG_AGO = "2020-01-01T00:00:00.000Z"


def full_name(name: str) -> str:
    return name if name == ROOT else f"@scope/{name}"


class Npm(Origin):
    kind = "npm"

    def __init__(self) -> None:
        super().__init__()
        self.versions: dict[str, dict[str, Any]] = {}
        self.abbreviated: dict[str, Reply] = {}

    def add(self, packages: list[Package]) -> None:
        for package in packages:
            self.versions.setdefault(package.name, {})[package.version] = self.add_tarball(package)
        for name in {package.name for package in packages}:
            versions, path, vary = self.versions[name], f"/{full_name(name)}", {"Vary": "Accept"}
            short = {
                "name": full_name(name),
                "dist-tags": {"latest": self.published[name][-1].version},
                "versions": versions,
                "modified": LONG_AGO,
            }
            full = short | {"time": dict.fromkeys(versions, LONG_AGO), "readme": f"# {name}"}
            self.abbreviated[path] = json_document(short, ABBREVIATED).having(vary)
            self.documents[INDEX_HOST, path] = json_document(full).having(vary)

    def add_tarball(self, package: Package) -> dict[str, Any]:
        manifest = {
            "name": full_name(package.name),
            "version": package.version,
            "dependencies": {full_name(name): package.version for name in package.needs},
        }
        members: dict[str, str | bytes] = {
            "package/package.json": json.dumps(manifest),
            f"package/{PAYLOAD}": package.payload,
        }
        tarball, name = gzipped(tar(members)), f"{package.name}-{package.version}.tgz"
        path = f"/{full_name(package.name)}/-/{name}"
        self.documents[INDEX_HOST, path] = package_file(name, tarball)
        dist = {
            "tarball": self.url + path,
            "shasum": hashlib.sha1(tarball).hexdigest(),
            "integrity": f"sha512-{base64.b64encode(hashlib.sha512(tarball).digest()).decode()}",
        }
        return {**manifest, "dist": dist}

    def answer(self, request: Request) -> Reply:
        if request.method == "POST" and request.path == "/-/npm/v1/security/advisories/bulk":
            return Reply(200, b"{}", {"Content-Type": "application/json"})
        if request.accepts(ABBREVIATED) and request.path in self.abbreviated:
            return self.abbreviated[request.path]
        return super().answer(request)
