"""The rows about files: every way that a body can take, at every size, plain and over TLS."""

from collections.abc import Iterator
from dataclasses import replace

from .rows import PERSISTENT, PLAIN
from .workload import FLOOR, GB, KB, KIB, MB, MIB, Condition, Figure, Load, Objects, Row, Setup

SIZES = (100 * KB, 1500 * KB, 20 * MB, GB)
# The bytes of one run. A run has at least one object.
HIT_VOLUME, VOLUME = 2 * GB, 600 * MB
# More than larder's RAM tier holds.
HOT_SET = 300 * MB
# There are fewer than 64 connections if their bodies would come to more.
IN_FLIGHT = 160 * MB

# Every other row's target is to be level with the best peer.
TARGETS = {"hit-1500k": 1.5, "hit-20m": 1.2, "cold-1500k": 1.5, "miss-100k": 2, "miss-1500k": 2}
HEADLINE = ("hit-1500k", "cold-1500k", "miss-100k", "miss-1500k")


def file_rows(extra_sizes: list[int], runs: int) -> Iterator[Row]:
    for size in sorted({*SIZES, *extra_sizes}):
        for row in plain_rows(size, runs):
            target = TARGETS.get(row.name, 1)
            yield replace(row, target=target, headline=row.name in HEADLINE, beside=(FLOOR,))
            yield over_tls(row)


def plain_rows(size: int, runs: int) -> Iterator[Row]:
    name, title = spellings(size)
    count = max(1, VOLUME // size)
    load = Load(connections=max(1, min(64, IN_FLIGHT // size)), volume=count * size)

    def row(kind: str, words: str, method: str, *objects: Objects) -> Row:
        setup = Setup(f"{kind}-{name}", room_for(*objects), tls=True, tcp_nopush=False)
        return Row(setup.name, f"{words}, {title}", method, setup, objects, PLAIN, load)

    hit = row("hit", "hit", "Hits", Objects(max(1, HOT_SET // size), size))
    yield replace(
        hit,
        setup=replace(hit.setup, all_in_ram=True),
        load=replace(load, volume=HIT_VOLUME),
        condition=Condition.LEVEL_IN_BYTES if size >= 20 * MB else None,
    )
    cold = row("cold", "cold hit", "ColdHits", Objects(count * runs, size))
    yield replace(cold, peers=PERSISTENT)
    # It opens the origin's connections and grows the heap.
    warm_up = Objects(count // 8, size, name="warm-up") if count >= 8 else Objects(4, 20 * MB)
    miss = row("miss", "miss", "Misses", Objects(count * runs, size, name="new"), warm_up)
    yield replace(miss, condition=Condition.ALL_STORED)
    # No two requests of a run share a URL, for which some peers would make them queue.
    yield row("pass", "uncacheable", "Passes", Objects(count, size, "uncacheable"))


def over_tls(row: Row) -> Row:
    name = f"{row.name}-tls"
    return replace(
        row,
        name=name,
        title=f"{row.title}, TLS",
        # Misses need an empty cache. The others go on with the plain row's.
        setup=replace(row.setup, name=name) if row.method == "Misses" else row.setup,
        peers=tuple(peer for peer in row.peers if peer != "varnish"),
        load=replace(row.load, protocol="https", volume=min(row.load.volume, VOLUME)),
    )


def download_rows(runs: int) -> Iterator[Row]:
    files = Objects(runs, GB, name="download")
    steps = (
        ("miss", "the miss", "larder-old", 1, None),
        ("second", "its second request", "disk", 0.8, None),
        ("third", "its third", "larder-old", 0, Condition.FROM_MEMORY),
        ("fourth", "its fourth", "larder-old", 0, Condition.FROM_MEMORY),
    )
    for nth, (name, words, rival, target, condition) in enumerate(steps, 1):
        yield Row(
            f"download-{name}",
            f"one download of 1 GB: {words}",
            "Download",
            Setup(f"download-{name}", room_for(files)),
            (files,),
            peers=(),
            load=Load(connections=1, volume=files.size, nth=nth),
            figure=Figure.BYTES,
            target=target,
            condition=condition,
            rivals=(rival,),
        )


def slow_disk_rows(runs: int) -> Iterator[Row]:
    load = Load(connections=500)
    # Four records for each that is read, so that reading ahead serves few of the others.
    objects = (Objects(4 * load.connections * runs, 30 * KB), Objects(1, KIB))
    for kind in ("ext4", "xfs", "btrfs"):
        yield Row(
            f"slow-{kind}",
            f"RAM hit beside 500 cold reads of a slow disk, {kind}",
            "SlowDisk",
            Setup("slow", room_for(*objects), file_system=kind),
            objects,
            peers=(),
            load=load,
            figure=Figure.SLOWEST,
            limit=50,
        )


def room_for(*sets: Objects) -> int:
    """The MiB of a cache in which no server has cause to evict any of them."""
    return round(1.3 * sum(objects.count * objects.size for objects in sets) / MIB) + 512


def spellings(size: int) -> tuple[str, str]:
    """For a name and for a title: `1500k` and `1.5 MB`."""
    units = ((GB, "g", "GB"), (MB, "m", "MB"), (KB, "k", "KB"), (1, "", "bytes"))
    name = next(f"{size // unit}{letter}" for unit, letter, _ in units if size % unit == 0)
    return name, next(f"{size / unit:g} {word}" for unit, _, word in units if size >= unit)
