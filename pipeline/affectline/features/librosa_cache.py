"""Caches librosa's compiled code on disk, safely from a race in numba.

When two processes compile a `guvectorize` function at once, numba can keep one's kernel with the other's
wrapper, and every later call crashes (numba/numba#10128). Decoders do start at once. So each compiles into a
folder of its own, and the first to finish renames that to the one which later processes read.
"""

import hashlib
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import librosa
import numba
from llvmlite.binding import get_host_cpu_features, get_host_cpu_name

from affectline.store.permissions import is_writable
from affectline.store.user_cache import user_cache_folder


@contextmanager
def using_numba_cache() -> Iterator[None]:
    """Points numba at the shared cache, or else at a private folder that then becomes the shared one."""
    shared = shared_folder()
    with suppress(OSError):
        shared.parent.mkdir(parents=True, exist_ok=True)
    beside = shared.parent if shared.parent.is_dir() and is_writable(shared.parent) else None
    private = None if shared.is_dir() else Path(tempfile.mkdtemp(prefix=".librosa-", dir=beside))
    previous, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(private or shared)
    try:
        yield
        if private:
            with suppress(OSError):
                private.rename(shared)
    finally:
        numba.config.CACHE_DIR = previous
        if private:
            shutil.rmtree(private, ignore_errors=True)


def shared_folder() -> Path:
    """Returns the cache's folder, which is named by all that would make numba compile again."""
    source = Path(librosa.__file__)
    origin = [source, source.stat().st_mtime_ns, numba.__version__, sys.version]
    origin += [get_host_cpu_name(), get_host_cpu_features().flatten()]
    name = hashlib.sha256(repr(origin).encode()).hexdigest()[:16]
    named = os.environ.get("NUMBA_CACHE_DIR")
    return (Path(named).expanduser() / "affectline" if named else user_cache_folder()) / f"librosa-{name}"
