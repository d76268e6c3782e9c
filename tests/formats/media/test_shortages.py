"""What the machine lacks is never held against a file."""

import errno
import io
import os
import sqlite3

import pyarrow as pa
import pytest

from affectline.errors import BadInputError, ShortageError, as_shortage_error, describe_transient
from affectline.formats.media import opening
from affectline.formats.media.audio import SoundRequest, read_sounds
from affectline.store import hashes
from generated_media import truncate, write_clip
from plugin_projects import NoiseProject


def caused_by(cause):
    error = BadInputError("it cannot be read")
    error.__cause__ = cause
    return error


def test_the_machines_errors_are_told_from_the_inputs(tmp_path):
    database = sqlite3.connect(tmp_path / "full.db")
    database.execute("pragma max_page_count = 1")
    with pytest.raises(ShortageError, match=r"disk is full.*affectline gc"), as_shortage_error():
        database.execute("create table runs (id)")
    with pytest.raises(ShortageError, match="d/frames: Out of memory"), as_shortage_error("d/frames"):
        pa.allocate_buffer(2**60)
    assert describe_transient(caused_by(OSError(errno.EIO, "")))
    assert not describe_transient(caused_by(FileNotFoundError(errno.ENOENT, "")))
    ((_, error),) = read_sounds(
        truncate(write_clip(tmp_path / "cut.mp4")), [SoundRequest(None, None, 8000)], None
    )
    assert isinstance(error, BadInputError)
    assert not describe_transient(error)


def test_torchs_own_error_is_understood():
    import torch

    with pytest.raises(ShortageError, match="smaller model"), as_shortage_error():
        torch.empty(2**58)


def test_lack_of_memory_fails_a_sample_for_one_run(tmp_path):
    lab = NoiseProject(tmp_path / "project")
    lab.texts.append("big")
    (lab.root / "little-memory").touch()
    assert "Memory" in lab.update().failures["s6"]
    (lab.root / "little-memory").unlink()
    assert lab.update().counts() == {"computed": 1, "cached": 6, "absent": 0, "failed": 0}


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".wav"])
def test_a_disk_that_fails_at_any_read_is_not_taken_for_damage(tmp_path, monkeypatch, suffix):
    path = write_clip(tmp_path / f"clip{suffix}", seconds=8)
    reads_left = 0

    class Failing(io.FileIO):
        def read(self, size=-1):
            nonlocal reads_left
            if (reads_left := reads_left - 1) == -1:
                raise OSError(errno.EIO, os.strerror(errno.EIO))
            return super().read(size)

    def attempt():
        try:
            ((_, result),) = read_sounds(path, [SoundRequest(None, None, 8000)], None)
        except OSError as error:
            return error
        return result

    monkeypatch.setattr(opening, "FileIO", Failing)
    reads_left = -1
    whole = attempt().waveform
    reads = -1 - reads_left
    assert reads > 2
    for reads_left in range(reads):  # noqa: B007
        result = attempt()
        assert (
            describe_transient(result) if isinstance(result, Exception) else (result.waveform == whole).all()
        )


def test_a_full_disk_while_hashing_is_not_blamed_on_the_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "")

    (path := tmp_path / "clip").touch()
    monkeypatch.setattr(os, "fsync", full)
    monkeypatch.setattr(hashes, "FLUSH_EVERY_S", -1)
    with pytest.raises(ShortageError, match="hashes: No space left"):
        hashes.FileHashes(tmp_path / "hashes", writable=True).stamp_and_sha256(path)
