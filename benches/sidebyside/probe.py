"""Single requests, whose answers are looked at."""

import ssl
from collections.abc import Iterable
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from pathlib import Path

from .machine import DEADLINE, Invalid


def connect(port: int, certificate: Path | None = None) -> HTTPConnection:
    if certificate is None:
        return HTTPConnection("127.0.0.1", port, timeout=DEADLINE)
    context = ssl.create_default_context(cafile=certificate)
    return HTTPSConnection("127.0.0.1", port, timeout=DEADLINE, context=context)


def ask(
    connection: HTTPConnection, path: str, lines: Iterable[str] = ()
) -> tuple[HTTPResponse, bytes]:
    headers = dict(line.split(": ", 1) for line in lines if line)
    try:
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return response, response.read()
    except (OSError, HTTPException) as error:
        raise Invalid(f"GET {path}: {error!r}") from error


def answers(port: int, path: str) -> bool:
    """Whether a server that is starting gives a 200 yet."""
    connection = connect(port)
    try:
        return ask(connection, path)[0].status == 200
    except Invalid:
        return False
    finally:
        connection.close()
