"""Reads Empatica E4 exports: EDA.csv opens with its start and rate, and tags.csv times button presses."""

import zipfile
import zlib
from pathlib import Path, PurePosixPath

import numpy as np

from affectline.eda.channels import Channel, ChannelHeader, Mark, NotARecordingError
from affectline.eda.signal_table import SignalTable, read_signal_table, unix_time_s
from affectline.errors import BadInputError
from affectline.formats.tables.rows import MAX_BYTES

UNIX_TIME_FROM = 1e8
E4_OTHER_FILES = {"ACC.csv", "BVP.csv", "HR.csv", "IBI.csv", "TEMP.csv", "tags.csv", "info.txt"}

_OTHER_SIGNALS = {1: "heart rate", 32: "acceleration", 64: "blood volume pulse"}


def unpack(path: Path) -> tuple[bytes, bytes] | None:
    """Returns the bytes of a zip's EDA.csv and tags.csv, or None if it is a workbook."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = {PurePosixPath(member.filename.lower()): member for member in archive.infolist()}
            if any(name.parts[:1] in (("xl",), ("mimetype",)) for name in members):
                return None
            found = [name for name in members if name.name == "eda.csv"]
            if not found:
                raise NotARecordingError(
                    "The zip holds no EDA.csv. Unpack it, and name the recording itself."
                )
            if len(found) > 1:
                raise BadInputError(f"The zip holds {len(found)} sessions. Unpack it, and name each EDA.csv.")
            signal, tags = members[found[0]], members.get(found[0].with_name("tags.csv"))
            if signal.file_size + (tags.file_size if tags else 0) > MAX_BYTES:
                raise BadInputError(f"EDA.csv is over the limit of {MAX_BYTES // 2**20} MiB. Split it.")
            return archive.read(signal), archive.read(tags) if tags else b""
    # RuntimeError is a password, or an unknown compression.
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        reason = "it needs a password" if "password" in str(error) else "it is damaged or cut short"
        raise BadInputError(f"The zip cannot be read: {reason}. Export it again.") from None


def e4_channel(heading: ChannelHeader, body: SignalTable, index: int, tags: bytes) -> Channel | None:
    """Returns the column as a channel if it opens as an E4's does, and otherwise None."""
    if (start_s := unix_time_s("".join(body.rows[0].cells[index : index + 1]))) is not None:
        values = body.without_top(1).numbers(index) if len(body.rows) > 1 else np.empty(0)
    else:
        start_s, values = (numbers := body.numbers(index, are_small=heading.is_microsiemens))[0], numbers[1:]
    if heading.is_resistance or not start_s >= UNIX_TIME_FROM:
        return None
    rate_hz, values = float(values[0]) if len(values) > 1 else 0, values[1:]
    if not 1 <= rate_hz <= 1000 or rate_hz != round(rate_hz):
        raise BadInputError(
            f"line {body.lines[0]}: this is a time, as at the top of an Empatica E4 file, "
            "but a rate and samples do not follow. Use the EDA.csv of the E4's export as it is."
        )
    if other := _OTHER_SIGNALS.get(round(rate_hz)):
        raise NotARecordingError(
            f"At {rate_hz:g} Hz an Empatica E4 records {other}, not EDA. Use its EDA.csv."
        )
    if (huge := values >= UNIX_TIME_FROM).any():
        raise BadInputError(
            f"line {body.lines[int(huge.argmax()) + 2]}: another recording starts here. "
            "Give it a file of its own."
        )
    # TEMP.csv has the layout and the rate of EDA.csv, but two decimals where that has six.
    if np.median(values) > 15 and np.allclose(values, values.round(2), rtol=0, atol=1e-9):
        raise NotARecordingError("These values look like an Empatica E4's skin temperature. Use its EDA.csv.")
    return Channel(
        heading._replace(unit="us"), values, (rate_hz,), marks=numbered_tags(_tags_s(tags) - start_s)
    )


def _tags_s(content: bytes) -> np.ndarray:
    try:
        times_s = read_signal_table(content).numbers(0, are_times=True) if content.strip() else np.empty(0)
    except BadInputError as error:
        raise BadInputError(f"tags.csv: {error}") from None
    return times_s[~np.isnan(times_s)]


def numbered_tags(times_s: np.ndarray) -> tuple[Mark, ...]:
    """Returns button presses as marks. They have no names, so they are "1", "2" and so on."""
    return tuple(Mark(str(nth), round(float(time_s), 6)) for nth, time_s in enumerate(np.unique(times_s), 1))
