"""docker-registry behind what a public registry adds: a token service and signed redirects."""

import json
import secrets
from contextlib import closing
from dataclasses import replace
from http.client import HTTPConnection
from pathlib import Path
from tempfile import mkdtemp

from ..isolation import FILE_HOST, INDEX_HOST, STAGE, TOKEN_HOST
from ..packages import PAYLOAD, ROOT, Package, gzipped, sha256, tar
from ..processes import DEADLINE, Failed, await_port, spawn, write_files
from .base import Origin, Reply, Request, is_signed, signed_redirect

PORT = 5000
REPOSITORY = f"library/{ROOT}"
MEDIA = "application/vnd.oci.image"
# The image has another platform too, whose layer nobody should fetch.
ARCHITECTURE, OTHER_ARCHITECTURE = "amd64", "s390x"
PASSED_BACK = ("Content-Type", "Docker-Content-Digest", "ETag", "Location", "Link")


def ask_registry(
    method: str, target: str, headers: dict[str, str], body: bytes | None = None
) -> Reply:
    with closing(HTTPConnection("127.0.0.1", PORT, timeout=DEADLINE)) as connection:
        connection.request(method, target, body, headers)
        response = connection.getresponse()
        kept = {name: response.headers[name] for name in PASSED_BACK if name in response.headers}
        return Reply(response.status, response.read(), kept)


def put(target: str, media_type: str, body: bytes) -> dict[str, object]:
    """Gives the descriptor of what was put."""
    reply = ask_registry("PUT", target, {"Content-Type": media_type}, body)
    if reply.status != 201:
        raise Failed(f"PUT {target}: {reply}")
    return {"mediaType": media_type, "digest": f"sha256:{sha256(body)}", "size": len(body)}


def push_blob(media_type: str, blob: bytes) -> dict[str, object]:
    upload = ask_registry("POST", f"/v2/{REPOSITORY}/blobs/uploads/", {}).headers["Location"]
    return put(f"{upload}&digest=sha256:{sha256(blob)}", media_type, blob)


def push_manifest(kind: str, fields: dict[str, object], tag: str = "") -> dict[str, object]:
    media_type = f"{MEDIA}.{kind}.v1+json"
    body = json.dumps({"schemaVersion": 2, "mediaType": media_type, **fields}).encode()
    return put(f"/v2/{REPOSITORY}/manifests/{tag or f'sha256:{sha256(body)}'}", media_type, body)


def push_image(architecture: str, layers: list[bytes]) -> dict[str, object]:
    platform = {"os": "linux", "architecture": architecture}
    rootfs = {"type": "layers", "diff_ids": [f"sha256:{sha256(layer)}" for layer in layers]}
    config = json.dumps({**platform, "rootfs": rootfs}).encode()
    fields: dict[str, object] = {
        "config": push_blob(f"{MEDIA}.config.v1+json", config),
        "layers": [push_blob(f"{MEDIA}.layer.v1.tar+gzip", gzipped(layer)) for layer in layers],
    }
    return push_manifest("manifest", fields) | {"platform": platform}


class Oci(Origin):
    """A release is one image, with a layer for each package."""

    kind = "oci"

    def __init__(self) -> None:
        super().__init__()
        # The scope of each.
        self.tokens: dict[str, str] = {}
        self.layer_names: dict[str, str] = {}
        directory = Path(mkdtemp(prefix="registry-", dir=STAGE))
        config = {
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": str(directory)}},
            "http": {"addr": f"127.0.0.1:{PORT}"},
        }
        write_files(directory, {"config.yml": json.dumps(config)})
        self.registry = spawn(["docker-registry", "serve", "config.yml"], directory / "log")
        await_port(PORT, self.registry)

    def close(self) -> None:
        super().close()
        self.registry.kill()
        self.registry.wait()

    def add(self, packages: list[Package]) -> None:
        layers = [tar({f"{package.name}/{PAYLOAD}": package.payload}) for package in packages]
        for package, layer in zip(packages, layers, strict=True):
            self.layer_names[sha256(gzipped(layer))] = f"{package.name}-{package.version}"
        images = [
            push_image(OTHER_ARCHITECTURE, [tar({"other": packages[0].version})]),
            push_image(ARCHITECTURE, layers),
        ]
        for tag in (packages[0].version, "latest"):
            push_manifest("index", {"manifests": images}, tag)

    def answer(self, request: Request) -> Reply:
        if request.host == TOKEN_HOST:
            token = secrets.token_hex()
            self.tokens[f"Bearer {token}"] = request.query.get("scope", "")
            body = json.dumps({"token": token, "expires_in": 300}).encode()
            return Reply(200, body, {"Content-Type": "application/json"})
        if request.host == FILE_HOST:
            return self.blob(request) if is_signed(request) else Reply(403)
        scope = "" if request.path == "/v2/" else f"repository:{REPOSITORY}:pull"
        granted = self.tokens.get(request.headers.get("Authorization", ""))
        if granted is None or scope not in granted:
            challenge = f'Bearer realm="http://{TOKEN_HOST}/token",service="{INDEX_HOST}"'
            challenge += f',scope="{scope}"' if scope else ""
            return Reply(401, headers={"WWW-Authenticate": challenge})
        if "/blobs/" in request.path:
            digest = request.path.rpartition(":")[2]
            return signed_redirect(307, f"/signed/{digest}/{self.layer_names.get(digest, 'data')}")
        accept = ", ".join(request.headers.get_all("Accept", []))
        return ask_registry("GET", request.path, {"Accept": accept})

    def blob(self, request: Request) -> Reply:
        """As an object store has it: without the registry's headers."""
        digest = request.path.split("/")[2]
        stored = ask_registry("GET", f"/v2/{REPOSITORY}/blobs/sha256:{digest}", {})
        headers = {"Content-Type": "application/octet-stream", "ETag": f'"{digest[:32]}"'}
        return replace(stored, headers=headers, package_file=self.layer_names.get(digest, digest))
