"""Units of conductance, resistance and time, as files spell them."""

import re
import unicodedata
from typing import NamedTuple

import numpy as np


class Unit(NamedTuple):
    """A unit of conductance or resistance, which converts values to microsiemens."""

    name: str
    # The microsiemens that a value of 1 stands for.
    scale: float
    is_resistance: bool = False

    def to_microsiemens(self, values: np.ndarray) -> np.ndarray:
        if self.is_resistance:
            # Devices write 0 or -1 where they could not measure.
            return self.scale / np.where(values > 0, values, np.nan)
        return values if self.scale == 1 else values * self.scale


MICROSIEMENS = Unit("uS", 1.0)
_SPELLINGS = {
    MICROSIEMENS: "us usiemens micros microsiemens microsiemen umho umhos micromho micromhos",
    Unit("nS", 1e-3): "ns nanosiemens",
    Unit("mS", 1e3): "ms millisiemens",
    Unit("S", 1e6): "s siemens",
    Unit("ohm", 1e6, True): "ohm ohms",
    Unit("kohm", 1e3, True): "kohm kohms kiloohm kiloohms kilohm kilohms",
    # Skin is never measured in milliohms.
    Unit("Mohm", 1.0, True): "mohm mohms megaohm megaohms megohm megohms",
}
UNITS = {spelling: unit for unit, spellings in _SPELLINGS.items() for spelling in spellings.split()}
UNIT_NAMES = ", ".join(unit.name for unit in _SPELLINGS)
OTHER_UNITS = {"v", "mv", "uv", "volt", "volts", "millivolts", "adc", "count", "counts", "bit", "bits", "au"}
TO_SECONDS = {
    **dict.fromkeys(["s", "sec", "secs", "second", "seconds"], 1.0),
    **dict.fromkeys(["ms", "msec", "msecs", "millis", "millisec", "milliseconds"], 1e-3),
    **dict.fromkeys(["us", "microseconds"], 1e-6),
    **dict.fromkeys(["ns", "nanoseconds"], 1e-9),
    **dict.fromkeys(["min", "minutes"], 60.0),
}


def words_of(text: str) -> list[str]:
    """Returns the lower-case words, a unit and its prefix as one Latin word: 'GSR (k Ω)' is gsr, kohm."""
    # A UTF-8 micro sign that was read as Windows-1252 has gained an Â.
    folded = unicodedata.normalize("NFKC", text.replace("\xc2\xb5", "u")).casefold()
    folded = folded.replace("\u03bc", "u").replace("\u03c9", "ohm")
    folded = re.sub(r"\b(micro|milli|nano|kilo|mega|[km](?=[ -]ohm))[ -]", r"\1", folded)
    return [word for word in re.findall(r"[^\W_]+", folded) if word != "in"]


def parse_unit(name: str) -> Unit:
    if (unit := UNITS.get("".join(words_of(name)))) is None:
        raise ValueError(f"'{name}' is not a unit of conductance or resistance. Write one of {UNIT_NAMES}.")
    return unit
