"""A model hub. A file's facts are on its redirect, and large files are offered by Xet too."""

import hashlib
from dataclasses import replace
from typing import Any

from ..isolation import FILE_HOST, INDEX_HOST
from ..packages import PAYLOAD, ROOT, Package, sha256
from .base import Origin, Reply, Request, json_document, package_file, signed_redirect

REPOSITORY = f"team/{ROOT}"
API = f"/api/models/{REPOSITORY}"
# From this size a file is in large file storage.
LARGE = 100_000


class HuggingFace(Origin):
    """A release is one commit, with a file for each package."""

    kind = "huggingface"

    def __init__(self) -> None:
        super().__init__()
        # The headers of the redirects that are signed anew each time.
        self.large_files: dict[str, dict[str, str]] = {}
        self.head = ""

    def add(self, packages: list[Package]) -> None:
        self.head = hashlib.sha1(packages[0].version.encode()).hexdigest()
        files = [self.add_file(package) for package in packages]
        folders = [{"type": "directory", "oid": self.head, "path": it.name} for it in packages]
        siblings = [{"rfilename": file["path"]} for file in files]
        model = json_document({"id": REPOSITORY, "sha": self.head, "siblings": siblings})
        self.documents[INDEX_HOST, API] = model
        for revision in ("main", self.head):
            self.documents[INDEX_HOST, f"{API}/revision/{revision}"] = model
            self.documents[INDEX_HOST, f"{API}/tree/{revision}"] = json_document(folders + files)

    def add_file(self, package: Package) -> dict[str, Any]:
        name, payload, size = f"{package.name}/{PAYLOAD}", package.payload, package.size
        file = package_file(f"{package.name}-{package.version}", payload)
        blob = hashlib.sha1(b"blob %d\0%b" % (size, payload)).hexdigest()
        entry = {"type": "file", "oid": blob, "size": size, "path": name}
        paths = [f"/{REPOSITORY}/resolve/{revision}/{name}" for revision in ("main", self.head)]
        if size < LARGE:
            place = f"/api/resolve-cache/models/{REPOSITORY}/{self.head}/{name}"
            facts = {"X-Repo-Commit": self.head, "X-Linked-ETag": f'"{blob}"'}
            for path in paths:
                redirect = Reply(307, b"Temporary Redirect", facts | {"Location": place})
                self.documents[INDEX_HOST, path] = redirect
            final = {"X-Repo-Commit": self.head, "ETag": f'"{blob}"'}
            self.documents[INDEX_HOST, place] = file.having(final)
            return entry
        digest = sha256(payload)
        xet = sha256(digest)
        self.documents[FILE_HOST, f"/signed/{xet}"] = file
        for path in paths:
            self.large_files[path] = {
                "X-Repo-Commit": self.head,
                "X-Linked-ETag": f'"{digest}"',
                "X-Linked-Size": str(size),
                "X-Xet-Hash": xet,
                "Link": f'<{self.url}{API}/xet-read-token/{self.head}>; rel="xet-auth"',
            }
        return entry | {"lfs": {"oid": digest, "size": size, "pointerSize": 131}, "xetHash": xet}

    def answer(self, request: Request) -> Reply:
        if facts := self.large_files.get(request.path):
            redirect = signed_redirect(302, f"/signed/{facts['X-Xet-Hash']}").having(facts)
            return replace(redirect, body=b"Found")
        reply = super().answer(request)
        if reply.status == 404 and "/resolve/" in request.path:
            return reply.having({"X-Error-Code": "EntryNotFound", "X-Repo-Commit": self.head})
        return reply
