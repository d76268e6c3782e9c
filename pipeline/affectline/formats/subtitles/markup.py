"""Strips the tags, drawings and entities from a cue's text."""

import html
import re
import unicodedata

from affectline.formats.subtitles.cues import Cue

# From the tag that turns drawing on to the one that turns it off.
_DRAWING = re.compile(r"\{(?=[^{}]*\\p[1-9])[^{}]*\}.*?(?:\{(?=[^{}]*\\p0)[^{}]*\}|$)", re.DOTALL)
# In SRT, braces are text unless they hold a tag borrowed from ASS or MicroDVD.
_BORROWED_TAG = re.compile(r"\{(?: *\\|[A-Za-z]:)[^{}]*\}")
_VOICE = re.compile(r"<v(?:\.[^\s<>]*)?\s+([^<>]*)>", re.IGNORECASE)
# A reading aid over a word, which would otherwise be said twice.
_RUBY_TEXT = re.compile(r"<r[tp](?:\.[^\s<>]*)?>.*?(?:</r[tp]>|(?=</ruby>)|$)", re.IGNORECASE)
_BREAK = re.compile(r"<br\s*/?>|\\N", re.IGNORECASE)
_TAG = re.compile(
    r"< ?/? ?[biu] ?>|</?[a-z][a-z\d]*(?:\.[^\s<>]*)?(?:\s+[\w-]+ ?=[^<>]*)? ?/?>"
    r"|<lang\b[^<>]*>|<[\d:]+\.\d+>",
    re.IGNORECASE,
)
_ENTITY = re.compile(r"&#?\w{1,30};")
_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u202a-\u202e\u2066-\u2069\ufeff]")


def split_voices(cue: Cue) -> list[tuple[str, str]]:
    """Returns (speaker, text) for each WebVTT voice, or once for the cue. The speaker may be empty."""
    if cue.is_substation:
        from pysubs2 import SSAEvent

        text = SSAEvent(text=without_drawings(cue)).plaintext
    else:
        text = _BORROWED_TAG.sub("", cue.text).replace("\\h", " ")
    before, *voiced = _VOICE.split(_BREAK.sub("\n", text))
    if not voiced:
        return [(cue.name, _plain(before))]
    # A voice that opens in mid-line takes the whole line: a dash or a sound may come before it.
    earlier, _, same_line = before.rpartition("\n")
    voiced[1] = same_line + voiced[1]
    named = zip(voiced[::2], voiced[1::2], strict=True)
    return [("", _plain(earlier)), *((_plain(voice), _plain(words)) for voice, words in named)]


def without_drawings(cue: Cue) -> str:
    return _DRAWING.sub("", cue.text) if cue.is_substation else cue.text


def _plain(text: str) -> str:
    text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), _TAG.sub("", _RUBY_TEXT.sub("", text)))
    lines = unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).split("\n")
    return "\n".join(filter(None, (" ".join(line.split()) for line in lines)))
