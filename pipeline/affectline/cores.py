"""Counts and limits the CPU cores that this process may use."""

import os

_share: int | None = None


def usable_cores() -> int:
    present = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(present, _share or present)


def limit_cores(cores: int) -> None:
    """Limits a worker that shares its machine to this many cores. Call it before importing torch."""
    global _share
    _share = cores
    os.environ.setdefault("OMP_NUM_THREADS", str(cores))
