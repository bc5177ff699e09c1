"""Namespaces with only loopback, in which none of the machine's client settings can be seen."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

# Outside every home and project, whose settings a client would find by walking up.
STAGE = Path("/run/stage")
CACHE_HOST, INDEX_HOST, FILE_HOST, TOKEN_HOST = (
    "cache.test",
    "index.test",
    "files.test",
    "tokens.test",
)
ORIGIN_ADDRESSES = {INDEX_HOST: "127.0.0.2", FILE_HOST: "127.0.0.3", TOKEN_HOST: "127.0.0.4"}
# All that programs need of /etc.
KEPT_IN_ETC = (
    "alternatives",
    "group",
    "java-*",
    "ld.so.cache",
    "maven/logging",
    "maven/m2.conf",
    "os-release",
    "passwd",
    "ssl/certs/ca-certificates.crt",
)
INSIDE = "TESTBED_IS_ISOLATED"


def rerun_isolated() -> None:
    """Starts this program again as the first process of new namespaces, unless it is there.

    When it ends, the kernel ends all that it has started.
    """
    if INSIDE in os.environ:
        return
    # A version manager puts this interpreter's directory first, and its old pip with it.
    own = os.path.dirname(sys.executable)
    environment = {
        INSIDE: "1",
        "PATH": os.environ["PATH"].removeprefix(f"{own}:") + f":{own}:/usr/sbin",
        "RUSTUP_HOME": os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup")),
        "LANG": "C.UTF-8",
    }
    spaces = ["--net", "--mount", "--pid", "--mount-proc", "--kill-child"]
    os.execvpe("unshare", ["unshare", *spaces, sys.executable, "-B", *sys.argv], environment)


def set_stage(directory: Path) -> None:
    """Makes `directory` the stage, and replaces /etc."""
    if os.getpid() != 1:
        raise RuntimeError("the stage is set only in namespaces of its own")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    etc = directory / "etc"
    for pattern in KEPT_IN_ETC:
        for source in Path("/etc").glob(pattern):
            copy = etc / source.relative_to("/etc")
            copy.parent.mkdir(parents=True, exist_ok=True)
            if source.is_dir():
                shutil.copytree(source, copy, symlinks=True)
            else:
                shutil.copy(source, copy)
    hosts = f"127.0.0.1 localhost {CACHE_HOST} {os.uname().nodename}\n"
    origins = "".join(f"{address} {host}\n" for host, address in ORIGIN_ADDRESSES.items())
    (etc / "hosts").write_text(hosts)
    (etc / "hosts.with-origins").write_text(hosts + origins)
    (etc / "resolv.conf").write_text("nameserver 127.0.0.1\n")
    # npm keeps its global settings in /usr/etc.
    for hidden in filter(os.path.exists, ["/run", "/usr/etc", "/usr/local/etc"]):
        subprocess.run(["mount", "--types", "tmpfs", "tmpfs", hidden], check=True)
    STAGE.mkdir()
    subprocess.run(["mount", "--bind", directory, STAGE], check=True)
    subprocess.run(["mount", "--bind", etc, "/etc"], check=True)
    os.chdir(STAGE)


def with_origins(command: list[str]) -> list[str]:
    """Only a program started so knows the origins' names. A client cannot go around its cache."""
    script = 'mount --bind /etc/hosts.with-origins /etc/hosts && exec "$@"'
    return ["unshare", "--mount", "sh", "-c", script, "sh", *command]
