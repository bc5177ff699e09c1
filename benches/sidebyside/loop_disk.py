"""A file system on a block device that can be slowed. It needs root."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from .machine import Invalid, find_program, output_of

IMAGE_SIZE = 8 << 30
CGROUPS = Path("/sys/fs/cgroup")


class LoopDisk:
    """One loop device over another. Throttling the lower one fills the upper one's queue, as a
    slow disk's fills. Throttling the upper one would hold its reads back before they queue."""

    def __init__(self, mount_point: Path, file_system: str) -> None:
        image = mount_point.with_suffix(".image")
        with image.open("wb") as file:
            file.truncate(IMAGE_SIZE)
        with ExitStack() as undo:
            lower = attach(str(image), undo)
            upper = attach(lower, undo)
            mkfs = f"mkfs.{file_system}"
            output_of([find_program(mkfs) or mkfs, "-q", upper])
            output_of(["mount", upper, mount_point])
            undo.callback(output_of, ["umount", mount_point])
            number = os.stat(lower).st_rdev
            self.device = f"{os.major(number)}:{os.minor(number)}"
            self.is_v1 = (CGROUPS / "blkio").is_dir()
            parent = CGROUPS / "blkio" if self.is_v1 else CGROUPS
            self.cgroup = parent / f"larder-bench-{os.getpid()}-{Path(lower).name}"
            self.cgroup.mkdir()
            undo.callback(self.cgroup.rmdir)
            self.undo = undo.pop_all()

    @contextmanager
    def throttled(self, pid: int, reads_a_second: int) -> Iterator[None]:
        file = self.cgroup / ("blkio.throttle.read_iops_device" if self.is_v1 else "io.max")
        rule, no_limit = ("{} {}", "0") if self.is_v1 else ("{} riops={}", "max")
        try:
            (self.cgroup / "cgroup.procs").write_text(str(pid))
            file.write_text(rule.format(self.device, reads_a_second))
        except OSError as error:
            raise Invalid(f"cannot throttle the disk: {error}") from error
        try:
            yield
        finally:
            file.write_text(rule.format(self.device, no_limit))

    def remove(self) -> None:
        """Once the process that was throttled has ended."""
        self.undo.close()


def attach(backing: str, undo: ExitStack) -> str:
    losetup = find_program("losetup") or "losetup"
    device = output_of([losetup, "--find", "--show", "--direct-io=on", backing]).strip()
    undo.callback(output_of, [losetup, "--detach", device])
    return device
