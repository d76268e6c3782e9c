"""Sidecars: the files beside a video that hold its words, with the language and flags in their names."""

import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from affectline.formats.languages import language_code
from affectline.formats.subtitles.tiers import TIER_SUFFIXES, is_tier_file

# Those that can name speakers come first.
TEXT_SUFFIXES = (".ass", ".ssa", ".vtt", ".srt", *TIER_SUFFIXES)
BITMAP_SUFFIXES = (".idx", ".sub", ".sup")
_OTHER_SUFFIXES = (
    *(".smi", ".sami", ".ttml", ".dfxp", ".sbv", ".scc", ".stl", ".lrc", ".srv3", ".json3"),
    *(".cha", ".trs", ".exb", ".flk", ".stm", ".ctm"),
)
_DOCUMENT_SUFFIXES = (".txt", ".docx", ".doc", ".odt", ".rtf", ".pdf", ".json", ".csv", ".tsv", ".xlsx")
_TRANSCRIPT = re.compile(r"trans[ck]rip|caption|subtitle")
_ELAN_EXPORT = b"Begin Time - "

_PARTIAL = {"forced", "foreign", "signs", "commentary"}
_FLAGS = {"sdh", "cc", "default", "full", *_PARTIAL}
# As subtitlers write them. In ISO 639, sc is Sardinian.
_CUSTOMARY = dict.fromkeys(("chs", "cht", "sc", "tc", "cn"), "zh") | {"jp": "ja", "pob": "pt"}


@dataclass(frozen=True)
class Sidecar:
    """A subtitle or annotation file of a video, and what its name says of it."""

    path: Path
    # From the dataset's folder.
    name: str
    # Two for a name such as e01.chs&eng.srt.
    languages: tuple[str, ...] = ()
    # Meant for signs, foreign speech or a commentary, rather than for the whole dialogue.
    is_partial: bool = False

    @classmethod
    def tagged(cls, path: Path, name: str, tags: str) -> "Sidecar":
        """Makes a sidecar, given the `tags` that follow the video's name in the file's normalised stem."""
        words = _words(tags)
        # The letters after an annotation file's name are a coder's initials.
        languages = () if is_tier_file(path) else _languages(tags)
        return cls(path, name, languages, bool(_PARTIAL & {*words}))

    @property
    def language(self) -> str | None:
        return self.languages[0] if self.languages else None

    @property
    def is_read(self) -> bool:
        """Whether Affectline reads its format."""
        return self.path.suffix.lower() in TEXT_SUFFIXES


def normalise_name(name: str) -> str:
    """Returns a file's name in the one spelling by which names are compared."""
    return unicodedata.normalize("NFC", name).casefold()


def has_only_tags(rest: str) -> bool:
    """Whether the rest of a file's name, after the video's, is tags like ".en", and not "-2" or ".part2"."""
    words = _words(rest)
    return (
        not words
        or words[0] in _FLAGS
        or bool(_language(words[0]))
        or (rest[0] == "." and words[0].isalpha())
    )


def is_subtitles(file: Path) -> bool:
    """Whether the file has the suffix of any subtitle format, read or not."""
    return file.suffix.lower() in TEXT_SUFFIXES + BITMAP_SUFFIXES + _OTHER_SUFFIXES


def is_written_transcript(file: Path, *, has_videos_name: bool) -> bool:
    """Whether a document is a transcript, and not a licence, a table of labels or an EDA recording."""
    suffix = file.suffix.lower()
    if suffix not in _DOCUMENT_SUFFIXES:
        return False
    if _TRANSCRIPT.search(normalise_name(file.stem)):
        return True
    if suffix == ".txt" or (has_videos_name and suffix == ".json"):
        with suppress(OSError), file.open("rb") as opened:
            start = opened.read(2**16)
            # A recording may have words in its header, but not further down.
            letters, digits = (
                len(re.findall(kind, start[-2000:])) for kind in (rb"[A-Za-z\x80-\xff]", rb"\d")
            )
            return _ELAN_EXPORT in start[:2000] or (has_videos_name and 2 * letters > digits)
    return has_videos_name and suffix in (".docx", ".doc", ".odt", ".rtf")


def _words(tags: str) -> list[str]:
    return re.findall(r"[^\W_]+", tags)


def _languages(tags: str) -> tuple[str, ...]:
    languages: list[str] = []
    for joint, word in re.findall(r"([\W_]?)([^\W_]+)", tags):
        # In pt-BR and fr_CA the second word is a country, and in en.hi it marks captions.
        is_second = bool(languages) and (word in ("en", "eng", *_CUSTOMARY) or joint in ("&", "+"))
        if word not in _FLAGS and (is_second or not languages):
            if not (language := _language(word)):
                break
            languages.append(language)
    return tuple(dict.fromkeys(languages))


def _language(word: str) -> str | None:
    return _CUSTOMARY.get(word) or language_code(word)
