"""Processor time and memory of listing a cache's 166,000 keys, spread over thousands of parts."""

import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np

from affectline.store.feature_cache import CacheWriter, FeatureCache
from affectline.store.keys import digest
from affectline.store.layout import Store

KEYS = 166_000
PARTS = 3_000


def cpu_s(work):
    started_s = time.process_time()
    work()
    return time.process_time() - started_s


with tempfile.TemporaryDirectory() as folder:
    cache = FeatureCache(Store(Path(folder)), {"feature": "test"})
    writer = CacheWriter(cache, {})
    for numbers in np.array_split(np.arange(KEYS), PARTS):
        for number in numbers.tolist():
            writer.store(digest(number), {"value": np.zeros(8, np.float32)})
        writer.flush()
    print(f"opening every part  {cpu_s(partial(cache.contents, writable=True)):.3f} s")
    print(f"from the catalogue  {min(cpu_s(cache.contents) for _ in range(3)):.3f} s")
    print(f"the stamp           {min(cpu_s(cache.stamp) for _ in range(3)):.3f} s")
    tracemalloc.start()
    contents = cache.contents()
    print(f"{len(contents.stored):,} keys hold {tracemalloc.get_traced_memory()[0] / 1e6:.0f} MB")
