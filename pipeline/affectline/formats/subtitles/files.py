"""Reads a subtitle file into cues, in the format that its content shows, and ELAN or Praat into tiers."""

import re
from pathlib import Path

from affectline.formats.subtitles.cues import MAX_CUES, Cue, SubtitleError, check_file
from affectline.formats.subtitles.elan import read_elan
from affectline.formats.subtitles.praat import BINARY_START, read_textgrid
from affectline.formats.subtitles.srt_vtt import read_srt_or_vtt
from affectline.formats.subtitles.substation import read_substation
from affectline.formats.subtitles.tiers import Tier
from affectline.formats.tables.encoding import decode_text
from affectline.formats.tables.rows import PADDING, TableError, read_bytes

_SUBSTATION = re.compile(r"^[ \t]*\[(?:script info|events)\]", re.IGNORECASE | re.MULTILINE)


def read_cues(
    path: Path, remarks: list[str], encoding: str | None = None, language: str | None = None
) -> list[Cue]:
    """Returns every cue, in the file's order. What is odd but readable is added to `remarks`."""
    check_file(path)
    text = _text(path, read_bytes(path), remarks, encoding, language)
    if max(text.count("-->"), text.count("Dialogue:"), text.count("\n") // 10) > MAX_CUES:
        limit = f"MAX_CUES ({MAX_CUES:,}) cues, or ten times as many lines"
        raise SubtitleError(path, f"the file has more than {limit}. Keep only the dialogue.")
    lines = [line.strip(PADDING) for line in text.split("\n")]
    if _SUBSTATION.search(text):
        return read_substation(path, lines, remarks)
    is_webvtt = next(filter(None, lines), "").startswith("WEBVTT")
    return read_srt_or_vtt(path, lines, remarks, is_webvtt=is_webvtt)


def read_tiers(
    path: Path, video: Path, remarks: list[str], encoding: str | None = None, language: str | None = None
) -> list[Tier]:
    """Returns the tiers, timed on the clock of `video`. What is odd but readable goes to `remarks`."""
    if path.suffix.lower() == ".eaf":
        return read_elan(path, video, remarks)
    check_file(path)
    content = read_bytes(path)
    is_binary = content.startswith(BINARY_START)
    return read_textgrid(path, content if is_binary else _text(path, content, remarks, encoding, language))


def _text(path: Path, content: bytes, remarks: list[str], encoding: str | None, language: str | None) -> str:
    try:
        # A folder may mix Unicode files with those in `encoding`.
        text = decode_text(path, content, encoding, language, or_unicode=True, remarks=remarks)
    except TableError as error:
        raise SubtitleError(*error.args) from error
    return re.sub(r"\r\r?\n|\r", "\n", text).lstrip("\ufeff")
