"""A simple index in HTML and JSON, whose links lead to a second host."""

import hashlib
from html import escape
from typing import Any

from ..isolation import FILE_HOST, INDEX_HOST
from ..packages import PAYLOAD, Package, sha256, zipped
from .base import Origin, Reply, Request, document, json_document, package_file

JSON = "application/vnd.pypi.simple.v1+json"


class Pypi(Origin):
    kind = "pypi"
    url = f"http://{INDEX_HOST}/simple"

    def __init__(self) -> None:
        super().__init__()
        self.files: dict[str, list[dict[str, Any]]] = {}
        self.json_pages: dict[str, Reply] = {}

    def add(self, packages: list[Package]) -> None:
        for package in packages:
            self.files.setdefault(package.name, []).append(self.add_wheel(package))
        for name in {package.name for package in packages}:
            links = "".join(map(anchor, self.files[name]))
            self.add_page(
                f"/simple/{name}/",
                links,
                {
                    "name": name,
                    "versions": [package.version for package in self.published[name]],
                    "files": self.files[name],
                },
            )
        links = "".join(f'<a href="/simple/{name}/">{name}</a>\n' for name in self.files)
        self.add_page("/simple/", links, {"projects": [{"name": name} for name in self.files]})

    def add_page(self, path: str, links: str, fields: dict[str, Any]) -> None:
        serial = sum(map(len, self.files.values()))
        headers = {"Vary": "Accept", "X-PyPI-Last-Serial": str(serial)}
        html = f"<!DOCTYPE html>\n<html><body>\n{links}</body></html>\n"
        page = document(html, "text/html", "public, max-age=600")
        self.documents[INDEX_HOST, path] = page.having(headers)
        meta = {"api-version": "1.1", "_last-serial": serial}
        self.json_pages[path] = json_document({"meta": meta, **fields}, JSON).having(headers)

    def add_wheel(self, package: Package) -> dict[str, Any]:
        stem = f"{package.name}-{package.version}"
        metadata = f"Metadata-Version: 2.1\nName: {package.name}\nVersion: {package.version}\n"
        metadata += "".join(f"Requires-Dist: {name}=={package.version}\n" for name in package.needs)
        members: dict[str, str | bytes] = {
            f"{package.name}/{PAYLOAD}": package.payload,
            f"{stem}.dist-info/METADATA": metadata,
            f"{stem}.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n"
            "Tag: py3-none-any\n",
        }
        record = f"{stem}.dist-info/RECORD"
        wheel = zipped(members | {record: "".join(f"{name},,\n" for name in [*members, record])})
        name, blake = f"{stem}-py3-none-any.whl", hashlib.blake2b(wheel, digest_size=32).hexdigest()
        path = f"/packages/{blake[:2]}/{blake[2:4]}/{blake[4:]}/{name}"
        forever = {"Cache-Control": "max-age=365000000, immutable, public"}
        self.documents[FILE_HOST, path] = package_file(name, wheel).having(forever)
        described = package_file(f"{name}.metadata", metadata.encode())
        self.documents[FILE_HOST, f"{path}.metadata"] = described.having(forever)
        return {
            "filename": name,
            "url": f"http://{FILE_HOST}{path}",
            "hashes": {"sha256": sha256(wheel)},
            "core-metadata": {"sha256": sha256(metadata)},
            "requires-python": ">=3.8",
            "size": len(wheel),
            "upload-time": "2020-01-01T00:00:00.000000Z",
            "yanked": False,
        }

    def answer(self, request: Request) -> Reply:
        if request.accepts(JSON) and request.path in self.json_pages:
            return self.json_pages[request.path]
        return super().answer(request)


def anchor(file: dict[str, Any]) -> str:
    return (
        f'<a href="{file["url"]}#sha256={file["hashes"]["sha256"]}" '
        f'data-requires-python="{escape(file["requires-python"])}" '
        f'data-core-metadata="sha256={file["core-metadata"]["sha256"]}">{file["filename"]}</a><br>\n'
    )
