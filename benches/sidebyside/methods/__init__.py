"""How a row is measured, and what makes its runs valid."""

from .base import Method, Pace, Sample
from .compressed import CompressedHits
from .disk import ColdHits, Saturation
from .download import Download
from .fills import Evictions, Misses, Warming, Zipf
from .hits import Hits, Passes
from .memory import IdleConnections, IdleProcess
from .slow_disk import SlowDisk
from .startup import IndexLoad

__all__ = ["METHODS", "Method", "Pace", "Sample"]

METHODS: dict[str, type[Method]] = {
    method.__name__: method
    for method in (
        ColdHits,
        CompressedHits,
        Download,
        Evictions,
        Hits,
        IdleConnections,
        IdleProcess,
        IndexLoad,
        Misses,
        Passes,
        Saturation,
        SlowDisk,
        Warming,
        Zipf,
    )
}
