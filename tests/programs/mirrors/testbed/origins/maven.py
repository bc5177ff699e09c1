"""A Maven repository, with a checksum beside each file."""

import hashlib

from ..isolation import INDEX_HOST
from ..packages import PAYLOAD, Package, zipped
from .base import Origin, Reply, document, package_file

GROUP = "test.team"
# Maven adds this library to every build extension.
IMPLIED = ("org.codehaus.plexus", Package("plexus-utils", "1.1", 0))


def coordinates(group: str, name: str, version: str) -> str:
    return f"<groupId>{group}</groupId><artifactId>{name}</artifactId><version>{version}</version>"


def pom(contents: str) -> str:
    return f"<project><modelVersion>4.0.0</modelVersion>{contents}</project>"


class Maven(Origin):
    kind = "maven"
    url = f"http://{INDEX_HOST}/maven2"

    def __init__(self) -> None:
        super().__init__()
        self.add_artifact(*IMPLIED, zipped({}))

    def add(self, packages: list[Package]) -> None:
        for package in packages:
            self.add_artifact(GROUP, package, zipped({PAYLOAD: package.payload}))
            versions = (f"<version>{it.version}</version>" for it in self.published[package.name])
            metadata = (
                f"<metadata><groupId>{GROUP}</groupId><artifactId>{package.name}</artifactId>"
                f"<versioning><release>{package.version}</release>"
                f"<versions>{''.join(versions)}</versions></versioning></metadata>"
            )
            path = f"{package.name}/maven-metadata.xml"
            self.add_file(GROUP, path, document(metadata, "text/xml"))

    def add_artifact(self, group: str, package: Package, jar: bytes) -> None:
        name, version = package.name, package.version
        needs = "".join(
            f"<dependency>{coordinates(group, need, version)}</dependency>"
            for need in package.needs
        )
        model = pom(f"{coordinates(group, name, version)}<dependencies>{needs}</dependencies>")
        for file, contents in {"pom": model.encode(), "jar": jar}.items():
            file = f"{name}-{version}.{file}"
            self.add_file(group, f"{name}/{version}/{file}", package_file(file, contents))

    def add_file(self, group: str, name: str, file: Reply) -> None:
        path = f"/maven2/{group.replace('.', '/')}/{name}"
        self.documents[INDEX_HOST, path] = file
        checksum = hashlib.sha1(file.body).hexdigest().encode()
        self.documents[INDEX_HOST, f"{path}.sha1"] = document(checksum, "text/plain")
