"""The rows of small objects and of features.

Rows with the same setup stand together, so that they share their fills.
"""

from dataclasses import replace

from .workload import FLOOR, HAPROXY, KB, KIB, MIB, Condition, Figure, Load, Objects, Row, Setup

PLAIN = ("nginx", "nginx-new", "varnish", "ats")
ALL = (*PLAIN, "nginx-threads", "nginx-new-threads")
NGINX = ("nginx", "nginx-new")
NGINX_THREADS = ("nginx-threads", "nginx-new-threads")
# Varnish has no TLS.
WITH_TLS = (*NGINX, "ats")
# Varnish's file storage is lost in a restart, and being mapped it cannot be made cold without one.
PERSISTENT = (*NGINX, *NGINX_THREADS, "ats")

# At most 20% dearer.
WITHIN_A_FIFTH = 0.834
IN_MEMORY_TOO = (HAPROXY, FLOOR)

SMALL = Objects(10_000, KIB)
HOT = Objects(1_000, KIB)
LARGE = Objects(300, MIB)
GUARDED = Objects(5_000, KIB, "guarded")
MANY = Objects(110_000, 7 * KB)
NEW = Objects(50_000, 7 * KB, name="new")
WARM_UP = Objects(2_000, 7 * KB, name="warm-up")
# 2 GiB in all.
MIX = (
    Objects(10_000, 200),
    Objects(20_000, 1_000),
    Objects(30_000, 10_000),
    Objects(5_000, 100_000),
    Objects(500, 1_000_000),
    Objects(40, 10_000_000),
    Objects(4, 100_000_000),
)

BROWSER = (
    (
        "User-Agent: Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko)"
        " Chrome/140.0.0.0 Safari/537.36"
    ),
    "Accept: image/avif,image/webp,image/apng,image/svg+xml,image/*,*/*;q=0.8",
    "Accept-Encoding: gzip, deflate, br, zstd",
    "Accept-Language: en-GB,en;q=0.9,de;q=0.8",
    "Referer: https://www.example.com/articles/2027/a-fairly-long-title?from=front-page",
    'Sec-CH-UA: "Chromium";v="140", "Not=A?Brand";v="24"',
    "Sec-CH-UA-Mobile: ?0",
    'Sec-CH-UA-Platform: "Linux"',
    "Sec-Fetch-Dest: image",
    "Sec-Fetch-Mode: no-cors",
    "Sec-Fetch-Site: same-site",
    "Priority: u=1, i",
    "Connection: keep-alive",
)

IN_MEMORY = Setup("small", all_in_ram=True)
PRIVATE = Setup("private", authorize=True)
TLS = Setup("tls", tls=True, all_in_ram=True)
MEDIUM = Setup("medium", tcp_nopush=False, all_in_ram=True)
ON_DISK = Setup("disk", cache_mib=4096)

# fmt: off
SMALL_ROWS = (
    Row("idle", "idle process", "IdleProcess", Setup("idle"), (), PLAIN,
        figure=Figure.MEMORY, limit=30),
    Row("idle-connection", "idle connection, of 5,000", "IdleConnections", Setup("idle"), (HOT,),
        PLAIN, Load(connections=5_000), Figure.CONNECTION, limit=1),

    Row("hit-1k", "hit, 10,000 of 1 KiB", "Hits", IN_MEMORY, (SMALL,), ALL,
        target=2, headline=True, beside=IN_MEMORY_TOO, haproxy_target=1.4),
    Row("pool-1k", "the same, --aio threads --memory 0", "Hits",
        replace(IN_MEMORY, pool_reads=True), (SMALL,), NGINX_THREADS, target=3,
        beside=(FLOOR,)),
    Row("hit-16k", "hit, 5,000 of 16 KiB", "Hits", IN_MEMORY, (Objects(5_000, 16 * KIB),), ALL,
        target=1.7, headline=True, beside=IN_MEMORY_TOO),
    Row("hit-64k", "hit, 5,000 of 64 KiB", "Hits", MEDIUM, (Objects(5_000, 64 * KIB),), PLAIN),
    Row("hit-200k", "hit, 3,000 of 200 KB", "Hits", MEDIUM, (Objects(3_000, 200_000),), PLAIN),
    Row("uncacheable", "uncacheable, 1 KiB", "Passes", IN_MEMORY,
        (replace(HOT, caching="uncacheable"),), PLAIN, target=1.1, beside=IN_MEMORY_TOO,
        haproxy_target=1.1),
    Row("browser", "hit, 1 KiB, a browser's headers", "Hits", IN_MEMORY, (SMALL,), PLAIN,
        Load(headers=BROWSER)),
    Row("vary", "hit, 1 KiB, two variants", "Hits", IN_MEMORY, (replace(HOT, caching="varied"),),
        PLAIN),
    Row("not-modified", "304 from the cache", "Hits", IN_MEMORY, (SMALL,), PLAIN,
        Load(revalidate=True)),
    Row("ranges", "64 KiB ranges in 4 files of 64 MiB", "Hits", MEDIUM, (Objects(4, 64 * MIB),),
        PLAIN, Load(range_length=64 * KIB)),
    Row("new-connection", "hit, 1 KiB, a connection each", "Hits", IN_MEMORY, (SMALL,), PLAIN,
        Load(headers=("Connection: close",))),
    Row("two-workers", "hit, 1 KiB, two workers (control: one)", "Hits",
        replace(IN_MEMORY, workers=2), (SMALL,), (), control=IN_MEMORY),
    Row("access-log", "hit, 1 KiB, logged (control: no log)", "Hits",
        replace(IN_MEMORY, access_log=True), (SMALL,), NGINX, control=IN_MEMORY),
    Row("admitted", "hit, 1 KiB, a remembered admission (control: a plain hit)", "Hits", PRIVATE,
        (GUARDED,), (), control=IN_MEMORY, target=WITHIN_A_FIFTH),
    Row("admitted-signed", "the same, by presigned URL", "Hits", PRIVATE,
        (replace(GUARDED, name="signed", is_signed=True),), (), control=IN_MEMORY, target=WITHIN_A_FIFTH),
    Row("auth-request", "a remembered admission, against a cached auth_request", "Hits", PRIVATE,
        (GUARDED,), NGINX, target=2),
    Row("compressed", "hit, 40 KB of text as gzip (control: a plain hit of that size)",
        "CompressedHits", Setup("compressed", compress=True), (Objects(1_000, 40 * KB, "text"),), (),
        control=IN_MEMORY),
    # Longer, so that making the connections is a small part of it.
    Row("connections", "hit, 1 KiB, 10,000 connections", "Hits", Setup("crowd"), (HOT,), PLAIN,
        Load(connections=10_000), stretch=3),
    Row("routes", "hit, 1 KiB, 200 routes", "Hits", Setup("routes", routes=200),
        (replace(SMALL, sites=200),), PLAIN),

    Row("tls-1k", "hit, 1 KiB, TLS", "Hits", TLS, (SMALL,), WITH_TLS, Load(protocol="https"),
        target=1.5),
    Row("h2-1k", "hit, 1 KiB, HTTP/2", "Hits", TLS, (SMALL,), WITH_TLS, Load(protocol="h2"),
        target=1.5),
    Row("h2-1m", "hit, 1 MiB, HTTP/2", "Hits", TLS, (LARGE,), WITH_TLS, Load(protocol="h2")),
    Row("handshake", "hit, 1 KiB, a full TLS handshake each", "Hits", TLS, (SMALL,), WITH_TLS,
        Load(protocol="handshakes", headers=("Connection: close",))),

    Row("hit-7k", "hit, 110,000 of 7 KB, in memory", "Hits", Setup("many", all_in_ram=True),
        (MANY,), PLAIN, target=2.2, headline=True, stretch=2, beside=(FLOOR,)),
    Row("cold-7k", "cold hit, 110,000 of 7 KB", "ColdHits", ON_DISK, (MANY,), PERSISTENT,
        figure=Figure.RATE, target=2, headline=True, stretch=2, beside=(FLOOR,)),
    Row("saturated", "hot hit beside cold reads and fills", "Saturation", ON_DISK,
        (HOT, MANY, Objects(12_000, 128 * KIB, name="new")), PERSISTENT,
        Load(connections=8, pause_ms=2), Figure.P99, target=2, rivals=NGINX_THREADS),

    Row("miss-7k", "miss, 50,000 of 7 KB", "Misses", Setup("misses"), (NEW, WARM_UP), PLAIN,
        target=2, condition=Condition.ALL_STORED, headline=True, stretch=3, beside=(FLOOR,)),
    Row("evicting", "the same, into a full cache", "Evictions", Setup("full", cache_mib=256),
        (NEW, Objects(9_000, 32 * KIB)), PLAIN, stretch=3),
    Row("zipf", "Zipf mix, 200 B to 100 MB, four times the cache", "Zipf",
        Setup("mix", cache_mib=512, tcp_nopush=False), MIX, PLAIN),
    Row("warm", "larder warm, against curl --parallel", "Warming", Setup("warm"),
        (Objects(30_000, 8 * KIB, name="new"),), NGINX, figure=Figure.RATE, target=2),
    Row("index-load", "index load, 1 million objects", "IndexLoad",
        Setup("million", cache_mib=8192, keys_zone_mib=256), (Objects(1_000_000, 100),),
        ("nginx",), figure=Figure.SECONDS, target=10),
)
# fmt: on
