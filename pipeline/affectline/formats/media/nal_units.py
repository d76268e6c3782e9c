"""Reads the NAL units of H.264 and HEVC packets without decoding them."""

from collections.abc import Iterator

_RUN = bytes(8)
_START_CODE = b"\0\0\1"


def has_zeroed_slice(packet: bytes, codec: str, extradata: bytes | None) -> bool:
    """Returns whether a slice holds a run of zeros, which a decoder often takes for a valid picture.

    Both standards escape every pair of zero bytes within a slice, so such a run is damage.
    """
    if codec not in ("h264", "hevc") or _RUN not in packet:
        return False
    for unit in filter(None, _units(packet, codec, extradata or b"")):
        is_slice = 1 <= unit[0] & 31 <= 5 if codec == "h264" else unit[0] >> 1 < 32
        # Some encoders pad a unit with zeros, or leave start codes inside it.
        if is_slice and _RUN in unit.partition(_START_CODE)[0].rstrip(b"\0"):
            return True
    return False


def is_idr(packet: bytes, codec: str, extradata: bytes | None) -> bool:
    """Returns whether the picture makes the decoder forget all earlier ones, as not every keyframe does."""
    headers = (unit[0] for unit in _units(packet, codec, extradata or b"") if unit)
    return any(header & 31 == 5 if codec == "h264" else header >> 1 in (19, 20) for header in headers)


def may_be_b_frame(packet: bytes, codec: str, extradata: bytes | None) -> bool:
    """Returns False only for H.264 whose first slice is not a B-slice."""
    if codec != "h264":
        return True
    slices = (unit for unit in _units(packet, codec, extradata or b"") if len(unit) > 1 and unit[0] & 31 == 1)
    # A picture's first slice opens with the bit 1, and then its type, 1 or 6, as an Exp-Golomb code.
    return any(unit[1] >> 4 == 0b1_010 or unit[1] >> 2 == 0b1_00111 for unit in slices)


def parameter_sets(packet: bytes, codec: str, extradata: bytes | None) -> bytes:
    """Returns the packet's units that set up the decoder, end to end."""
    if codec not in ("h264", "hevc"):
        return b""
    units = filter(None, _units(packet, codec, extradata or b""))
    return b"".join(
        unit for unit in units if (unit[0] & 31 in (7, 8) if codec == "h264" else 32 <= unit[0] >> 1 <= 34)
    )


def _units(packet: bytes, codec: str, extradata: bytes) -> Iterator[bytes]:
    """Yields the NAL units. Each follows a start code or, where the extradata says so, its own length."""
    at = 4 if codec == "h264" else 21
    if len(extradata) <= at or extradata[0] != 1:
        yield from packet.split(_START_CODE)[1:]
        return
    width = (extradata[at] & 3) + 1
    offset = 0
    while length := int.from_bytes(packet[offset : offset + width], "big"):
        offset += width + length
        yield packet[offset - length : offset]
