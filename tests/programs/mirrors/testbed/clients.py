"""The real clients: how each installs, and where that leaves the packages."""

import json
import os
import sys
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import mkdtemp

from .isolation import INDEX_HOST, STAGE
from .origins import apt, cargo, conda, go, huggingface, maven, npm, oci, pypi
from .origins.base import Origin
from .packages import PAYLOAD, ROOT, Files, Package, sha256
from .processes import run, write_files


@dataclass(frozen=True)
class Settings:
    """What points a client at a cache."""

    variables: dict[str, str] = field(default_factory=dict)
    # By their paths from the home directory.
    files: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Client:
    origin: type[Origin]
    # A shell command that installs the newest release, in a project of these files.
    install: str
    project: Files = field(default_factory=dict)
    # The directory, from the home, under which the payloads then are.
    destination: str = "project/out"
    # What `larder warm` is given: a name, or a lockfile that `install` and then `lock` leave.
    warmed_by: str | None = None
    lock: str = ""
    install_locked: str | None = None
    # Matches an origin's path whose URL at the mirror has a digest.
    digest_named: str | None = None


NPM_PROJECT = {"package.json": json.dumps({"name": "project", "dependencies": {ROOT: "*"}})}
IMAGE = f"{oci.REPOSITORY}:latest"
APT_DIRECTORIES = "state/lists/partial cache/archives/partial"
APT_CONF = """
Dir "./"; Dir::Etc "../.config/apt"; Dir::State "state"; Dir::Cache "cache";
Dir::State::status "./status";
APT::Sandbox::User "root"; APT::Update::Error-Mode "any"; Acquire::Retries "0";
// The origin's archive is not signed.
Acquire::AllowInsecureRepositories "true"; APT::Get::AllowUnauthenticated "true";
"""

# By the names that `larder clients` takes.
CLIENTS = {
    "pip": Client(
        pypi.Pypi,
        f"pip install --target out {ROOT}",
        warmed_by="requirements.txt",
        lock="pip freeze --path out > requirements.txt",
        install_locked="pip install --target out --requirement requirements.txt",
        digest_named=rf"/{ROOT}-.*\.whl$",
    ),
    "uv": Client(
        pypi.Pypi,
        f"uv sync --python {sys.executable}",
        {
            "pyproject.toml": "[project]\nname = 'project'\nversion = '1'\n"
            f"requires-python = '>=3.8'\ndependencies = ['{ROOT}']\n"
        },
        destination="project/.venv/lib",
        warmed_by="uv.lock",
        install_locked=f"uv sync --locked --python {sys.executable}",
        digest_named=rf"/{ROOT}-.*\.whl$",
    ),
    "npm": Client(
        npm.Npm,
        "npm install",
        NPM_PROJECT,
        destination="project/node_modules",
        warmed_by="package-lock.json",
        install_locked="npm ci",
    ),
    "pnpm": Client(
        npm.Npm,
        "pnpm install",
        NPM_PROJECT,
        destination="project/node_modules/.pnpm",
        warmed_by="pnpm-lock.yaml",
        install_locked="pnpm install --frozen-lockfile",
    ),
    "cargo": Client(
        cargo.Cargo,
        "cargo fetch",
        {
            "Cargo.toml": f"[package]\nname = 'project'\n[dependencies]\n{ROOT} = '1'\n",
            "src/lib.rs": "",
        },
        destination=".cargo/registry/src",
        warmed_by="Cargo.lock",
        install_locked="cargo fetch --locked",
        digest_named=f"^/crates/{ROOT}/",
    ),
    "skopeo": Client(
        oci.Oci,
        f"skopeo --insecure-policy --override-arch {oci.ARCHITECTURE} "
        f"copy docker://{INDEX_HOST}/{IMAGE} dir:image && mkdir out && "
        "for blob in image/*; do ! gzip --test --quiet < $blob || tar -xzf $blob -C out; done",
        warmed_by=f"oci://{INDEX_HOST}/{IMAGE}",
        digest_named=f"^/signed/.*/{ROOT}-",
    ),
    "huggingface_hub": Client(
        huggingface.HuggingFace,
        # A whole model, as its commit; and one file, by its branch.
        f"hf download {huggingface.REPOSITORY} --local-dir out && "
        f"hf download {huggingface.REPOSITORY} {ROOT}/{PAYLOAD} --local-dir one && "
        f"cmp one/{ROOT}/{PAYLOAD} out/{ROOT}/{PAYLOAD}",
        warmed_by=f"hf://{huggingface.REPOSITORY}@main",
        # The digest is in a header.
        digest_named="^/signed/",
    ),
    "apt": Client(
        apt.Apt,
        f"mkdir -p {APT_DIRECTORIES} && "
        "export APT_CONFIG=apt.conf && apt-get update && "
        f"apt-get install --yes --download-only {ROOT} && "
        "for deb in cache/archives/*.deb; do dpkg-deb --extract $deb out; done",
        {"apt.conf": APT_CONF, "status": ""},
        digest_named="/by-hash/",
    ),
    "go": Client(
        go.Go,
        "go mod tidy",
        {
            "go.mod": "module project\ngo 1.21\n",
            "code.go": f'package project\nimport _ "{go.MODULES}/{ROOT}"\n',
        },
        destination="go/pkg/mod",
        warmed_by="go.sum",
        install_locked="go mod download && go list -deps",
    ),
    "mvn": Client(
        maven.Maven,
        # Java takes the home from /etc/passwd. An extension is resolved without any plugin.
        'MAVEN_OPTS="-Duser.home=$HOME -XX:TieredStopAtLevel=1 -XX:+UseSerialGC" '
        "mvn --batch-mode --strict-checksums validate && "
        "for jar in ../.m2/repository/test/*/*/*/*.jar; do unzip -d out/${jar##*/} $jar; done",
        {
            "out/.keep": "",
            "pom.xml": maven.pom(
                maven.coordinates("test", "project", "1") + "<build><extensions><extension>"
                f"{maven.coordinates(maven.GROUP, ROOT, 'RELEASE')}"
                "</extension></extensions></build>"
            ),
        },
    ),
    "micromamba": Client(
        conda.Conda,
        f"micromamba create --yes --prefix ./out --channel {conda.CHANNEL} "
        f"--platform {conda.PLATFORM} {ROOT}",
        digest_named="/shards/",
    ),
}


class Machine:
    """A client's home, in which there is nothing but its settings and a project."""

    def __init__(self, client: Client, settings: Settings, origin: Origin) -> None:
        self.client = client
        self.home = Path(mkdtemp(prefix="machine-", dir=STAGE))
        self.project = self.home / "project"
        self.environment = {**os.environ, "HOME": str(self.home)}
        self.environment |= origin.client_variables() | settings.variables
        self.project.mkdir()
        write_files(self.home, settings.files)
        write_files(self.project, client.project)

    def run(self, script: str) -> str:
        return run(["sh", "-ec", script], self.project, self.environment)

    def install(self, expected: list[Package], script: str | None = None) -> None:
        self.run(script or self.client.install)
        self.require(expected)

    def require(self, expected: list[Package]) -> None:
        """Exactly these must be installed, with the origin's bytes."""
        files = (self.home / self.client.destination).rglob(PAYLOAD)
        found = {sha256(file.read_bytes()): file for file in files}
        if set(found) != {package.payload_digest for package in expected}:
            raise WrongInstall(f"expected {expected}, but found {found}")


class WrongInstall(Exception):
    """The client was content, with other packages than it should have."""
