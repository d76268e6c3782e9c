import hashlib
import json
import os
import time
from concurrent.futures import ThreadPoolExecutor

import duckdb
import numpy as np
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from affectline.errors import AffectlineError, ShortageError
from affectline.features.kinds import EXTRACTORS
from affectline.store import feature_cache, parts
from affectline.store.arrays import to_numpy
from affectline.store.feature_cache import CacheWriter, FeatureCache
from affectline.store.files import write_atomically
from affectline.store.hashes import FINE_TICK_S, FileHashes
from affectline.store.keys import digest
from affectline.store.layout import Store
from affectline.store.random_access import RowType, open_copies
from generated_media import damage, truncate


def row(seed):
    random = np.random.default_rng(seed)
    return {"grid": random.random((4, 300), np.float32), "series": random.random(seed + 1, np.float32)}


@pytest.fixture
def empty(tmp_path):
    return FeatureCache(Store(tmp_path), {"feature": "test"})


def fill(target, seeds):
    writer = CacheWriter(target, {}, ragged=["series"])
    for seed in seeds:
        writer.store(f"k{seed}", row(seed))
    writer.flush()


def files(target):
    return sorted(target.folder("features").iterdir())


def test_keys_and_fingerprints_are_those_of_format_1():
    assert (
        digest({"b": [1.0, None], "a": "é"})
        == hashlib.sha256(b'{"a":"\\u00e9","b":[1.0,null]}').hexdigest()[:32]
    )
    assert EXTRACTORS["audio"](model="anywhere", precision="int8", window="padded").recipe("w") == {
        "feature": "audio",
        "version": 1,
        "decoder": "pyav",
        "settings": {"precision": "int8", "window": "padded"},
        "weights": "w",
    }


def test_rows_come_back_in_the_order_asked_for(empty):
    fill(empty, [0, 1])
    fill(empty, [2, 3])
    seeds = [3, 0, 2, 0]
    table = empty.contents().read([f"k{seed}" for seed in seeds])
    assert np.array_equal(to_numpy(table["grid"]), [row(seed)["grid"] for seed in seeds])
    assert table["series"].to_pylist() == [row(seed)["series"].tolist() for seed in seeds]


def test_parts_are_plain_parquet_with_provenance(empty):
    fill(empty, [5])
    (path,) = files(empty)
    expected = row(5)["grid"]
    assert np.array_equal(polars.read_parquet(path)["grid"].to_numpy()[0], expected)
    # An unfinished result on DuckDB's shared connection would block the next test that uses it.
    with duckdb.connect() as connection:
        [(grid,)] = connection.execute("select grid from read_parquet(?)", [str(path)]).fetchall()
    assert np.array_equal(grid, expected)
    provenance = json.loads(pq.read_schema(path).metadata[b"affectline"])
    assert (provenance["format"], provenance["fingerprint"]) == (1, empty.fingerprint)
    assert provenance["recipe"] == empty.recipe


def test_writers_need_no_lock(empty):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda start: fill(empty, range(start, start + 6)), range(0, 24, 3)))
    assert len(files(empty)) == 8
    assert set(empty.contents().stored) == {f"k{seed}" for seed in range(27)}


def test_a_failed_write_leaves_nothing(tmp_path):
    def write(temporary):
        temporary.write_text("half")
        raise OSError(28, "No space left on device")

    with pytest.raises(ShortageError, match="No space"):
        write_atomically(tmp_path / "part.parquet", write)
    assert not list(tmp_path.iterdir())


def test_rows_are_flushed_when_due(empty, monkeypatch):
    writer = CacheWriter(empty, {}, ragged=["series"])
    writer.store("k", row(0))
    monkeypatch.setattr(feature_cache, "FLUSH_EVERY_S", 3600)
    writer.flush_if_due()
    assert not empty.contents().stored
    monkeypatch.setattr(feature_cache, "FLUSH_EVERY_S", 0)
    writer.flush_if_due()
    assert list(empty.contents().stored) == ["k"]


def test_a_truncated_part_counts_as_not_computed(empty, caplog):
    fill(empty, [0])
    fill(empty, [1])
    truncate(files(empty)[0])
    assert list(empty.contents().stored) == ["k1"]
    assert files(empty)[0].name in caplog.text


def test_flipped_values_are_never_returned(empty):
    fill(empty, range(20))
    damage(files(empty)[0], length=4, seed=0)
    with pytest.raises(parts.DamagedPartError, match="affectline verify"):
        empty.contents().read(["k0"])


def test_a_later_format_is_refused(tmp_path):
    table = pa.table({"key": ["k"]}).replace_schema_metadata({"affectline": '{"format": 2}'})
    pq.write_table(table, tmp_path / "part.parquet")
    with pytest.raises(AffectlineError, match="Upgrade"):
        list(parts.read_parts(tmp_path))


def test_an_unchanged_file_is_read_once_and_a_changed_one_again(tmp_path, monkeypatch):
    reads, file_digest = [], hashlib.file_digest
    monkeypatch.setattr(hashlib, "file_digest", lambda *arguments: reads.append(1) or file_digest(*arguments))
    path = tmp_path / "clip"

    def sha256():
        hashes = FileHashes(tmp_path / "hashes", writable=True)
        _, value = hashes.stamp_and_sha256(path)
        hashes.save()
        return value

    for number in range(20):
        # The same inode, size and mtime every time, as `cp -p` and rsync can leave them.
        path.write_bytes(content := b"%04d" % number)
        os.utime(path, ns=(0, 0))
        assert sha256() == sha256() == hashlib.sha256(content).hexdigest()
    assert len(reads) == 20


def test_a_pipe_is_refused_and_not_waited_on(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OSError, match="not a regular file"):
        FileHashes(tmp_path, writable=False).stamp_and_sha256(tmp_path / "pipe")


def test_a_catalogue_spares_opening_parts_and_never_outlives_one(empty, monkeypatch):
    for seed in range(40):
        fill(empty, [seed, 0])
    plain = empty.contents()
    assert not empty.folder("catalogues").exists()
    assert empty.contents(writable=True) == plain

    opened, read_part = [], parts.read_part
    monkeypatch.setattr(parts, "read_part", lambda path, *rest: opened.append(path) or read_part(path, *rest))
    assert empty.contents() == plain
    assert [path.name for path in opened] == ["features.parquet"]

    truncate(files(empty)[5])
    files(empty)[6].unlink()
    fill(empty, [40])
    seeds = [seed for seed in range(41) if seed not in (5, 6)]
    contents = empty.contents()
    assert set(contents.stored) == {f"k{seed}" for seed in seeds}
    table = contents.read([f"k{seed}" for seed in seeds])
    assert np.array_equal(to_numpy(table["grid"]), [row(seed)["grid"] for seed in seeds])


def test_the_stamp_follows_every_change_to_a_part(empty):
    stamps = [empty.stamp()]
    fill(empty, [0])
    stamps.append(empty.stamp())
    writer = CacheWriter(empty, {})
    writer.mark_failed("bad", "it is spoilt")
    writer.flush()
    stamps.append(empty.stamp())
    (path,) = files(empty)
    before = path.stat()
    time.sleep(FINE_TICK_S)
    damage(path, length=1, seed=0)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    stamps.append(empty.stamp())
    assert empty.stamp() == stamps[-1]
    assert len(set(stamps)) == 4


def test_a_flipped_bit_is_found_wherever_it_is(tmp_path):
    path = tmp_path / "part.parquet"
    parts.write_part(path, pa.table({"key": ["affectline.crc32\x18\x0800000000"], "value": [[1.5, 2.5]]}), {})
    whole = path.read_bytes()
    assert parts.read_part(path)["value"].to_pylist() == [[1.5, 2.5]]
    for at in range(len(whole)):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :])
        with pytest.raises(parts.DamagedPartError):
            parts.read_part(path)


def test_a_copy_is_not_reused_for_rows_that_were_deleted_and_computed_again(tmp_path):
    cache, columns = (
        FeatureCache(Store(tmp_path), {"feature": "test"}),
        {"value": RowType(np.dtype("int64"), ())},
    )
    for value in (1, 2):
        writer = CacheWriter(cache, {})
        writer.store("a", {"value": np.array(value)})
        writer.flush()
        assert open_copies(cache.contents(), ["a"], columns, tmp_path / "copies")["value"].read(0) == value
        next(cache.folder("features").iterdir()).unlink()
