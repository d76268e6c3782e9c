"""Checks that a file holds all the bytes that its own structure states.

FFmpeg takes the end of a file for the end of the recording, so a broken download reads as a shorter clip.
Sizes in bytes settle it. Durations cannot, because whole files often state a wrong one.
"""

import os
import re
from bisect import bisect_left
from collections.abc import Callable
from typing import Any

Read = Callable[[int, int], bytes]

# A writer that cannot seek back leaves a size of zero, or one just below 2**31 or 2**32.
_PLACEHOLDERS = (
    range(1),
    range(0x7F000000, 0x7F000100),
    range(0x7FFF0000, 0x80000100),
    range(2**32 - 64, 2**32),
)
_TS_PACKET_BYTES = 188
_MAX_OGG_PAGE_BYTES = 27 + 255 + 255 * 255
_ASF_HEADER = bytes.fromhex("3026b2758e66cf11")
_ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")


def is_cut_short(descriptor: int) -> bool:
    """Returns whether the file is truncated, which is never so in a format that states no size."""
    size = os.fstat(descriptor).st_size

    def read(offset: int, length: int) -> bytes:
        return os.pread(descriptor, length, offset)

    head = read(0, 1024)
    if head[4:8] in (b"ftyp", b"styp", b"moov", b"mdat", b"wide", b"free"):
        return _mp4(read, size)
    if head.startswith(b"\x1a\x45\xdf\xa3"):
        return _matroska(head, size)
    if head.startswith((b"RIFF", b"FORM")):
        return _chunks(read, size)
    if head.startswith(b"RF64"):
        return _little(head[28:36]) > size
    if head.startswith(b"riff"):  # Wave64
        return size < _little(head[16:24]) < 2**62
    if head.startswith(b".snd"):
        return head[8:12] != b"\xff" * 4 and _big(head[4:8]) + _big(head[8:12]) > size
    if head.startswith(b"OggS"):
        return _ogg(read(max(0, size - 2 * _MAX_OGG_PAGE_BYTES), 2 * _MAX_OGG_PAGE_BYTES))
    if head.startswith(b"FLV"):
        return _flv(read, size)
    if head.startswith(_ASF_HEADER):
        at = head.find(_ASF_FILE_PROPERTIES)
        return at > 0 and _little(head[at + 40 : at + 48]) > size
    if _is_transport_stream(head):
        return size % _TS_PACKET_BYTES != 0
    return _mp3(read, size)


def transport_stream_has_hole(descriptor: int, start: int, stop: int) -> bool:
    """Returns whether MPEG-TS lacks packet markers between two offsets, which FFmpeg passes over."""
    if not _is_transport_stream(os.pread(descriptor, 1024, 0)):
        return False
    step = 4096 * _TS_PACKET_BYTES
    return any(
        os.pread(descriptor, min(step, stop - offset), offset)[::_TS_PACKET_BYTES].strip(b"G")
        for offset in range(start - start % _TS_PACKET_BYTES, stop, step)
    )


def avi_has_hole(descriptor: int, index: Any, start: int, stop: int) -> bool:
    """Returns whether AVI has lost a chunk that its index lists between two offsets.

    FFmpeg passes over it, and since AVI's times are counts of chunks, all that follows comes too early.
    """
    first, last = (
        bisect_left(index, offset, key=lambda entry: entry.pos + 8) for offset in (start + 1, stop)
    )
    entries = (index[number] for number in range(first, last))
    return any(_little(os.pread(descriptor, 4, entry.pos + 4)) != entry.size for entry in entries)


def _is_transport_stream(head: bytes) -> bool:
    return head[::_TS_PACKET_BYTES].startswith(b"GGGG")


def _mp4(read: Read, size: int) -> bool:
    offset, last, fragmented = 0, b"", False
    while offset + 8 <= size:
        header = read(offset, 16)
        length, name = _big(header[:4]), header[4:8]
        if length == 1:
            length = _big(header[8:])
        if length < 8 or offset + length > size:
            if name in (b"mdat", b"moov", b"moof"):
                return length > 0  # zero means "to the end of the file"
            # Some cameras append bytes that are no box. Among fragments, they hide the ones that follow.
            return fragmented and name != b"mfra" and any(read(size - 64, 64))
        offset, last, fragmented = offset + length, name, fragmented or name == b"moof"
    return last == b"moof"


def _matroska(head: bytes, size: int) -> bool:
    at = head.find(b"\x18\x53\x80\x67") + 4  # the Segment, which holds everything
    if not 4 < at < len(head):
        return False
    width = 9 - head[at].bit_length()
    unknown = (1 << 7 * width) - 1
    length = _big(head[at : at + width]) & unknown
    return length != unknown and at + width + length > size


def _chunks(read: Read, size: int) -> bool:
    """Checks WAV, AVI and AIFF by the chunk with the media, since the outermost size is often wrong."""
    number = _big if read(0, 4) == b"FORM" else _little
    offset = 12
    while offset + 8 <= size:
        header = read(offset, 12)
        name, length = header[:4], number(header[4:8])
        if not name.strip(b"\0"):
            break
        if name in (b"data", b"SSND", b"RIFF") or header[8:] == b"movi":
            if any(length in placeholder for placeholder in _PLACEHOLDERS):
                break
            if offset + 8 + length > size:
                return True
        offset += 8 + length + length % 2
    return False


def _ogg(tail: bytes) -> bool:
    at = tail.rfind(b"OggS\0")
    if at < 0 or at + 27 > len(tail):
        return True
    body = at + 27 + tail[at + 26]
    ends_stream = tail[at + 5] & 4
    return not ends_stream or body + sum(tail[at + 27 : body]) > len(tail)


def _flv(read: Read, size: int) -> bool:
    """Checks that the last four bytes, which are a tag's length, lead back to that tag's header."""
    length = _big(read(max(0, size - 4), 4))
    return not 11 <= length < size - 4 or _big(read(size - 3 - length, 3)) + 11 != length


def _mp3(read: Read, size: int) -> bool:
    tag = read(0, 10)
    start = 0
    if tag.startswith(b"ID3"):
        start = 10 + sum(byte << 7 * place for place, byte in enumerate(reversed(tag[6:])))
    # The Xing header, with the flags that say it counts both frames and bytes.
    xing = re.match(
        rb"\xff.{12,37}?(?:Xing|Info)\0\0\0[\x03\x07\x0b\x0f].{4}(.{4})", read(start, 64), re.DOTALL
    )
    return xing is not None and _big(xing[1]) > size


def _big(field: bytes) -> int:
    return int.from_bytes(field, "big")


def _little(field: bytes) -> int:
    return int.from_bytes(field, "little")
