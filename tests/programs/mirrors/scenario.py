"""What a mirror must do for one real client: `scenario.py CLIENT LARDER DIRECTORY`, as root."""

import shutil
import sys
import time
from contextlib import suppress
from pathlib import Path

from testbed.cache import Larder
from testbed.clients import CLIENTS, Machine
from testbed.isolation import STAGE, rerun_isolated, set_stage
from testbed.origins.base import Trouble
from testbed.packages import Package, release
from testbed.processes import Failed

# One package gets a body file, and the other lies in a record.
SIZES = (600_000, 2_000)
# Of moving paths, in seconds.
LIFETIME = 1


def outlive_the_indexes() -> None:
    time.sleep(LIFETIME + 0.1)


class Scenario:
    def __init__(self, name: str, binary: str) -> None:
        self.client, self.binary = CLIENTS[name], binary
        self.origin = self.client.origin()
        self.releases = 0
        self.newest: list[Package] = []
        self.larder = self.new_larder()
        self.settings = self.larder.settings(name)

    def new_larder(self) -> Larder:
        return Larder(self.binary, self.origin, f"default_ttl = '{LIFETIME}s'")

    def new_machine(self) -> Machine:
        return Machine(self.client, self.settings, self.origin)

    def publish(self) -> None:
        self.releases += 1
        self.newest = release(self.releases, SIZES)
        self.origin.publish(self.newest)

    def install(self) -> Machine:
        machine = self.new_machine()
        machine.install(self.newest)
        return machine

    def play(self) -> None:
        self.larder.start()
        for step in (
            self.a_second_install_pulls_no_package_bytes,
            self.installs_go_on_while_the_origin_is_in_trouble,
            self.a_new_version_is_seen,
            self.wrong_bytes_fail_one_download,
            self.a_copy_of_a_warmed_directory_serves_offline,
        ):
            started = time.monotonic()
            self.origin.log.clear()
            step()
            print(f"{step.__name__}: {time.monotonic() - started:.1f} s", flush=True)

    def a_second_install_pulls_no_package_bytes(self) -> None:
        self.publish()
        self.install()
        pulled = self.origin.package_bytes
        assert pulled >= sum(SIZES)
        assert set(self.origin.downloads.values()) == {1}, self.origin.downloads
        outlive_the_indexes()
        self.install()
        assert self.origin.package_bytes == pulled, self.origin.downloads

    def installs_go_on_while_the_origin_is_in_trouble(self) -> None:
        for trouble in Trouble:
            outlive_the_indexes()
            self.origin.log.clear()
            self.origin.set_trouble(trouble)
            print(f"the origin is {trouble.value}", flush=True)
            self.install()
            assert self.origin.log or trouble is Trouble.STOPPED, "nothing was stale"
        self.origin.set_trouble(None)

    def a_new_version_is_seen(self) -> None:
        self.publish()
        outlive_the_indexes()
        self.install()

    def wrong_bytes_fail_one_download(self) -> None:
        if not self.client.digest_named:
            return
        self.publish()
        outlive_the_indexes()
        self.origin.spoil_once = self.client.digest_named
        # Some clients try again by themselves. Wrong bytes that were installed are another error.
        with suppress(Failed):
            self.install()
        assert self.origin.spoil_once is None, "nothing was spoiled"
        assert "does not match the digest" in self.larder.log.read_text()
        self.install()
        # apt can do without the spoiled file, so look at what is stored too.
        self.larder.run("verify")

    def a_copy_of_a_warmed_directory_serves_offline(self) -> None:
        author = self.install()
        author.run(self.client.lock)
        locked, project = self.newest, author.project
        source, script = self.client.warmed_by, self.client.install_locked
        self.larder.stop()
        self.larder = self.new_larder()
        if source is None:
            self.larder.start()
            self.install()
            self.larder.stop()
        elif script is None:
            self.larder.run("warm", source)
        else:
            # The lockfile's versions are then not the newest.
            self.publish()
            self.larder.run("warm", str(project / source))

        warmed, self.larder = self.larder, self.new_larder()
        shutil.copytree(warmed.directory / "cache", self.larder.directory / "cache")
        # A year cannot be waited out, so the fixed entries are marked stale, with all others.
        self.larder.run("purge", "--all", "--soft")
        assert {entry.get("soft_purged") for entry in self.larder.objects()} == {True}
        self.origin.log.clear()
        self.larder.start("--offline")
        machine = self.new_machine()
        if source and script:
            for name in (*self.client.project, source):
                shutil.copy(project / name, machine.project / name)
        machine.install(locked, script)
        assert not self.origin.log, "the origin was asked"


def main() -> None:
    rerun_isolated()
    client, binary, directory = sys.argv[1:]
    set_stage(Path(directory))
    scenario = Scenario(client, binary)
    try:
        scenario.play()
    except BaseException:
        print(f"--- the origin's log:\n{scenario.origin.transcript()}")
        for log in STAGE.glob("larder-*/log"):
            print(f"--- {log}:\n{log.read_text()}")
        raise


if __name__ == "__main__":
    main()
