"""Turns a language, as users, file names and media tracks spell it, into its two-letter code."""

import re
from functools import cache

# Everyday names and former codes that ISO 639 lacks.
_CUSTOMARY = {"farsi": "fa", "mandarin": "zh", "cmn": "zh", "filipino": "tl", "fil": "tl", "iw": "he"}


def language_code(spelling: str) -> str | None:
    """Returns `de` for de, DE, de-AT, deu, ger or German, and None if there is no two-letter code."""
    return _codes().get(spelling.strip().replace("_", "-").partition("-")[0].lower())


@cache
def _codes() -> dict[str, str]:
    import pycountry

    codes = dict(_CUSTOMARY)
    for language in pycountry.languages:
        if code := getattr(language, "alpha_2", None):
            # The standard writes "Modern Greek (1453-)" and "Malay (macrolanguage)".
            name = re.sub(r"^Modern | \(.*", "", language.name).lower()
            codes |= dict.fromkeys(
                (code, language.alpha_3, getattr(language, "bibliographic", code), name), code
            )
    return codes
