"""Single requests, whose answers are looked at."""

import ssl
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from pathlib import Path

from .machine import DEADLINE, Invalid


def connect(port: int, certificate: Path | None = None) -> HTTPConnection:
    if certificate is None:
        return HTTPConnection("127.0.0.1", port, timeout=DEADLINE)
    context = ssl.create_default_context(cafile=certificate)
    return HTTPSConnection("127.0.0.1", port, timeout=DEADLINE, context=context)


@contextmanager
def exchange(
    connection: HTTPConnection, path: str, lines: Iterable[str] = ()
) -> Iterator[HTTPResponse]:
    """A response whose body is still to be read."""
    headers = dict(line.split(": ", 1) for line in lines if line)
    try:
        connection.request("GET", path, headers=headers)
        yield connection.getresponse()
    except (OSError, HTTPException) as error:
        raise Invalid(f"GET {path}: {error!r}") from error


def ask(connection: HTTPConnection, path: str) -> tuple[HTTPResponse, bytes]:
    with exchange(connection, path) as response:
        return response, response.read()


def has_body(response: HTTPResponse, file: Path, start: int, length: int) -> bool:
    """Whether its body is that part of the file."""
    with file.open("rb") as expected:
        expected.seek(start)
        while piece := response.read(64 << 10):
            if piece != expected.read(len(piece)):
                return False
        return expected.tell() == start + length


def answers(port: int, path: str) -> bool:
    """Whether a server that is starting gives a 200 yet."""
    connection = connect(port)
    try:
        return ask(connection, path)[0].status == 200
    except Invalid:
        return False
    finally:
        connection.close()
