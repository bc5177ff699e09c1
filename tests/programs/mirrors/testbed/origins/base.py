"""What every origin has: three hosts, documents, signed links, troubles and a log."""

import hmac
import json
import re
import socket
import threading
import time
from abc import ABC, abstractmethod
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field, replace
from email.message import Message
from enum import Enum
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from ..isolation import FILE_HOST, INDEX_HOST, ORIGIN_ADDRESSES
from ..packages import Package, as_bytes, gzipped, sha256


class Trouble(Enum):
    STOPPED = "stopped"
    LIMITING = "answering 429"
    HANGING = "hanging"


@dataclass(frozen=True)
class Request:
    method: str
    host: str
    # With its escapes undone.
    path: str
    query: dict[str, str]
    headers: Message

    def accepts(self, media_type: str) -> bool:
        return media_type in ",".join(self.headers.get_all("Accept", []))


@dataclass(frozen=True)
class Reply:
    status: int
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)
    # The file's name in the counts, if these are a package's bytes.
    package_file: str | None = None
    is_compressible: bool = False

    def having(self, headers: dict[str, str]) -> "Reply":
        return replace(self, headers=self.headers | headers)


def document(contents: str | bytes, media_type: str, cache_control: str | None = None) -> Reply:
    headers = {"Content-Type": media_type, "ETag": f'"{sha256(contents)[:32]}"'}
    if cache_control:
        headers["Cache-Control"] = cache_control
    return Reply(200, as_bytes(contents), headers, is_compressible=isinstance(contents, str))


def json_document(value: object, media_type: str = "application/json") -> Reply:
    """With a lifetime that a mirror must shorten."""
    return document(json.dumps(value), media_type, "public, max-age=600")


def package_file(name: str, contents: bytes) -> Reply:
    return replace(document(contents, "application/octet-stream"), package_file=name)


def signed_redirect(status: int, path: str) -> Reply:
    """To the file host, by a URL that is never the same twice."""
    stamp = str(time.time_ns())
    location = f"http://{FILE_HOST}{path}?stamp={stamp}&signature={signature(path, stamp)}"
    return Reply(status, headers={"Location": location, "Cache-Control": "no-store"})


def signature(path: str, stamp: str) -> str:
    return hmac.new(b"origin", f"{path} {stamp}".encode(), "sha256").hexdigest()


def is_signed(request: Request) -> bool:
    """Like an object store, it refuses a request that has other credentials too."""
    expected = signature(request.path, request.query.get("stamp", ""))
    return request.query.get("signature") == expected and "Authorization" not in request.headers


class Origin(ABC):
    # The route's `mirror` and `origin`.
    kind: str
    url = f"http://{INDEX_HOST}"
    # Paths of the file host that only a signed link opens.
    signed_prefix = "/signed/"

    def __init__(self) -> None:
        self.published: dict[str, list[Package]] = {}
        self.documents: dict[tuple[str, str], Reply] = {}
        # Each request as it arrived, with its status: 0 if it was left hanging.
        self.log: list[tuple[Request, int]] = []
        # How often each package file has been sent, and the bytes of them all.
        self.downloads: Counter[str] = Counter()
        self.package_bytes = 0
        # The next answer whose path matches has a wrong byte. Then this is None again.
        self.spoil_once: str | None = None
        self.trouble: Trouble | None = None
        # Seconds before a package's bytes are sent, as from far away.
        self.delay = 0.0
        self.changed = threading.Condition()
        self.listeners = [Listener(self, host) for host in ORIGIN_ADDRESSES]

    @abstractmethod
    def add(self, packages: list[Package]) -> None:
        """Makes the files of packages that are now in `published`, and the indexes anew."""

    def client_variables(self) -> dict[str, str]:
        """What a client has built in about the public origin, and must be told about this one."""
        return {}

    def publish(self, packages: list[Package]) -> None:
        with self.changed:
            for package in packages:
                self.published.setdefault(package.name, []).append(package)
            self.add(packages)

    def answer(self, request: Request) -> Reply:
        if request.path.startswith(self.signed_prefix) and not is_signed(request):
            return Reply(403)
        return self.documents.get((request.host, request.path), Reply(404, b"not found"))

    def set_trouble(self, trouble: Trouble | None) -> None:
        with self.changed:
            self.trouble = trouble
            self.changed.notify_all()
        if trouble is Trouble.STOPPED:
            while self.listeners:
                self.listeners.pop().stop()
        elif not self.listeners:
            self.listeners = [Listener(self, host) for host in ORIGIN_ADDRESSES]

    def close(self) -> None:
        self.set_trouble(Trouble.STOPPED)

    def exchange(self, request: Request) -> Reply | None:
        """None closes the connection."""
        with self.changed:
            if self.trouble is Trouble.HANGING:
                self.log.append((request, 0))
                self.changed.wait_for(lambda: self.trouble is not Trouble.HANGING)
                return None
            if self.trouble is Trouble.LIMITING:
                reply = Reply(429, b"too many requests", {"Retry-After": "1"})
            else:
                reply = self.answer(request)
            if reply.status == 200:
                reply = negotiated(request, self.spoiled(request, reply))
            self.log.append((request, reply.status))
            if reply.package_file and reply.body and request.method == "GET":
                self.downloads[reply.package_file] += 1
                self.package_bytes += len(reply.body)
            return reply

    def spoiled(self, request: Request, reply: Reply) -> Reply:
        if request.method != "GET" or not re.search(self.spoil_once or "^$", request.path):
            return reply
        self.spoil_once = None
        body = bytearray(reply.body)
        body[len(body) // 2] ^= 1
        return replace(reply, body=bytes(body))

    def transcript(self) -> str:
        lines = (f"{status} {it.method} {it.host}{it.path}" for it, status in self.log)
        return "\n".join(lines)


def negotiated(request: Request, reply: Reply) -> Reply:
    """What a CDN does with a 200: gzip, conditions and ranges."""
    if reply.is_compressible:
        vary = filter(None, [reply.headers.get("Vary"), "Accept-Encoding"])
        reply = reply.having({"Vary": ", ".join(vary)})
        if "gzip" in request.headers.get("Accept-Encoding", ""):
            coded = {"Content-Encoding": "gzip", "ETag": f"W/{reply.headers['ETag']}"}
            reply = replace(reply, body=gzipped(reply.body)).having(coded)
    tag = reply.headers.get("ETag")
    if tag and tag.removeprefix("W/") in request.headers.get("If-None-Match", ""):
        return replace(reply, status=304, body=b"")
    if reply.is_compressible:
        return reply
    reply, size = reply.having({"Accept-Ranges": "bytes"}), len(reply.body)
    asked = re.fullmatch(r"bytes=(\d+)-(\d*)", request.headers.get("Range", ""))
    if not asked or request.headers.get("If-Range", tag) != tag:
        return reply
    first, last = int(asked[1]), min(int(asked[2] or size), size - 1)
    if first > last:
        return Reply(416, headers={"Content-Range": f"bytes */{size}"})
    part = replace(reply, status=206, body=reply.body[first : last + 1])
    return part.having({"Content-Range": f"bytes {first}-{last}/{size}"})


class Listener(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, origin: Origin, host: str) -> None:
        super().__init__((ORIGIN_ADDRESSES[host], 80), Handler)
        self.origin, self.host = origin, host
        self.connections: list[socket.socket] = []
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def get_request(self) -> tuple[socket.socket, Any]:
        connection, address = super().get_request()
        self.connections.append(connection)
        return connection, address

    def stop(self) -> None:
        self.shutdown()
        self.server_close()
        for connection in self.connections:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: Listener

    def handle(self) -> None:
        with suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        target = urlsplit(self.path)
        path, query = unquote(target.path), dict(parse_qsl(target.query))
        request = Request(self.command, self.server.host, path, query, self.headers)
        reply = self.server.origin.exchange(request)
        if reply is None:
            self.close_connection = True
            return
        if reply.package_file:
            time.sleep(self.server.origin.delay)
        self.send_response(reply.status)
        for name, value in reply.headers.items():
            self.send_header(name, value)
        if reply.status != 304:
            self.send_header("Content-Length", str(len(reply.body)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(reply.body)

    do_HEAD = do_POST = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        """The origin keeps its own log."""
