"""A checksum over the whole of a Parquet file. The format's own leave out the headers and the footer."""

import mmap
import zlib
from pathlib import Path

_KEY = b"affectline.crc32"
_ZEROS = b"00000000"
# An entry of the footer's metadata, which `write_checksum` completes.
BLANK = {_KEY: _ZEROS}
# As Thrift spells the key and the start of a value of 8 bytes. JSON cannot hold these.
_MARK = _KEY + b"\x18\x08"


def write_checksum(path: Path) -> None:
    """Writes the CRC-32 of a file into the blank in its footer."""
    with path.open("r+b") as file:
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            at, checksum = content.rfind(_MARK) + len(_MARK), zlib.crc32(content)
        file.seek(at)
        file.write(b"%08x" % checksum)


def matches(content: bytes) -> bool | None:
    """Returns whether a file's content matches its checksum, or None if it has none."""
    if (mark := content.rfind(_MARK)) < 0:
        return None
    start, view = mark + len(_MARK), memoryview(content)
    end = start + len(_ZEROS)
    checksum = zlib.crc32(view[end:], zlib.crc32(_ZEROS, zlib.crc32(view[:start])))
    return content[start:end] == b"%08x" % checksum
