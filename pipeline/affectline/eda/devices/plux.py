"""Reads BITalino and biosignalsplux counts, in OpenSignals' text format and in BioSPPy's."""

import json
import re
from collections.abc import Callable

import numpy as np

from affectline.eda.channels import (
    DEVICE_SETTING,
    UNIT_SETTING,
    Channel,
    ChannelHeader,
    as_bad_input,
    choose_channel,
)
from affectline.eda.signal_table import SignalTable, read_signal_table
from affectline.eda.time_grid import TimeGrid
from affectline.errors import BadInputError

OPENSIGNALS = b"# OpenSignals Text File Format"
BIOSPPY = b"# Simple Text Format"

# PLUX's transfer functions, from a count's share of the converter's range to microsiemens.
_TRANSFER: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "bitalino": lambda share: 1 / (1 - share),
    "bitalino_rev": lambda share: share * 3.3 / 0.132,
    "biosignalsplux": lambda share: share * 3.0 / 0.12,
}
_SAME_AS = {"bitalino_riot": "bitalino_rev", "channeller": "biosignalsplux"}
_DEVICES = ", ".join(_TRANSFER)
_COMMENTS = re.compile(rb"(?:#(?![A-Z]).*\n|\r?\n)*")


def parse_device(name: str) -> str:
    device = _SAME_AS.get(name.lower(), name.lower())
    if device not in _TRANSFER:
        raise ValueError(f"'{name}' is not a known device. Write one of {_DEVICES}.")
    return device


def read_opensignals(content: bytes, column: str | None, device: str | None, *, has_unit: bool) -> Channel:
    comments, body = _split(content)
    with as_bad_input("an OpenSignals file"):
        described = json.loads(next(line for line in comments if line.startswith("{")))
        headings, channels, first = [], [], 0
        # The columns of several devices lie side by side.
        for header in sorted(described.values(), key=lambda header: header.get("position", 0)):
            columns, widths = header["column"], header["resolution"]
            for nth, (label, sensor) in enumerate(zip(header["label"], header["sensor"], strict=True)):
                at = columns.index(label) if label in columns else len(columns) - len(header["label"]) + nth
                headings.append(
                    ChannelHeader(label, "eda" if sensor.upper().startswith("EDA") else sensor.lower(), "")
                )
                bits = int(widths[at if len(widths) == len(columns) else nth])
                channels.append((header, sensor.upper(), first, at, bits))
            first += len(columns)
        header, sensor, first, at, bits = channels[index := choose_channel(headings, column)]
        rates_hz = (float(header["sampling rate"]),)
        # The sensor's type is more exact than the board's: a (r)evolution may call itself "bitalino".
        declared = "bitalino_rev" if sensor == "EDABITREV" else str(header.get("device", ""))
        counter_bits = header["resolution"][0] if len(header["resolution"]) == len(header["column"]) else 16
        places = _places(body.numbers(first), counter_bits) if header["column"][0] == "nSeq" else None

    values = body.numbers(first + at)
    resample = TimeGrid(rates_hz, places=places).resample
    if header.get("convertedValues"):
        return Channel(headings[index]._replace(unit="us"), resample(values), rates_hz)
    if has_unit and (values % 1 > 0).any():
        return Channel(headings[index], resample(values), rates_hz)
    try:
        device = device or parse_device(declared)
    except ValueError:
        raise BadInputError(
            f"The counts of a '{declared}' have no known conversion. "
            f"Set {DEVICE_SETTING} to one of {_DEVICES}."
        ) from None
    return _converted(headings[index], resample(values), rates_hz, device, bits)


def read_biosppy(content: bytes, column: str | None, device: str | None, *, has_unit: bool) -> Channel:
    comments, body = _split(content)
    stated = {
        key.strip().lower(): value.strip() for key, _, value in (line.partition(":=") for line in comments)
    }
    with as_bad_input("a BioSPPy text file"):
        rates_hz = (float(stated["sampling rate (hz)"]),) if "sampling rate (hz)" in stated else ()
        bits = int(stated["resolution"]) if "resolution" in stated else None
    headings = [
        ChannelHeader.parse(name, stated.get("units", "")) for name in stated.get("labels", "EDA").split("\t")
    ]
    values = body.numbers(index := choose_channel(headings, column))
    if bits is None or has_unit or headings[index].unit or (values % 1 > 0).any():
        return Channel(headings[index], values, rates_hz)
    if device is None:
        raise BadInputError(
            f"'{headings[index].text}' holds raw counts of {bits} bits, with no unit or device. "
            f"Set {DEVICE_SETTING} to one of {_DEVICES}; or, if these are not counts, set {UNIT_SETTING}."
        )
    return _converted(headings[index], values, rates_hz, device, bits)


def _split(content: bytes) -> tuple[list[str], SignalTable]:
    head = _COMMENTS.match(content)[0]  # type: ignore[index]
    body = read_signal_table(b"\n" * head.count(b"\n") + content[len(head) :])
    return [line.lstrip("# ") for line in head.decode(errors="replace").splitlines()], body


def _places(counter: np.ndarray, bits: int) -> np.ndarray | None:
    """Returns each row's grid position by its frame number, so that lost frames leave a gap."""
    steps = np.diff(counter) % 2**bits
    if np.isnan(steps).any() or (steps == 1).all() or 2 * (steps == 1).sum() < len(steps):
        return None
    if steps.sum() > 10 * len(steps):
        raise BadInputError("By its frame numbers, most of the recording is missing. Split the file.")
    return np.r_[0, np.maximum(steps, 1).cumsum()].astype(np.int64)


def _converted(
    heading: ChannelHeader, counts: np.ndarray, rates_hz: tuple[float, ...], device: str, bits: int
) -> Channel:
    if not 1 <= bits <= 32 or ((counts < 0) | (counts >= 2**bits) | (counts % 1 > 0)).any():
        raise BadInputError(
            f"'{heading.text}' does not hold counts of {bits} bits. If it is converted, set {UNIT_SETTING}."
        )
    low, high = _TRANSFER[device](np.array([0, 1 - 2.0**-bits]))
    return Channel(
        heading._replace(unit="us"), _TRANSFER[device](counts / 2**bits), rates_hz, limits=(low, high)
    )
