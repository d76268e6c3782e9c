"""The text of a table or a subtitle file, in the encoding that the user names or that chardet finds."""

import re
from pathlib import Path

from affectline.tables.rows import TableError

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-32")
_WESTERN = "cp1252"
_LATIN = (_WESTERN, "cp1250", "cp1254", "cp1257", "cp1258", "iso8859-2", "mac-roman")
_OTHER_SCRIPTS = (
    *("cp1251", "koi8-r", "koi8-u", "cp1253", "cp1255", "cp1256", "cp874"),
    *("gb18030", "big5hkscs", "cp932", "euc_jis_2004", "cp949"),
)
# A single one makes a short sample pass for binary.
_CONTROLS = bytes(range(1, 9)) + bytes(range(14, 32))
# In chardet's confidence, which is about 0.2 for a table of dialogue and 0.03 for one with a single accent.
_SURE = 0.09
_TIE = 0.035
# A Latin letter with an accent, or a curly quote, which no code page's text spells by chance.
_LATIN_UTF8 = re.compile(
    rb"[A-Za-z][\xc2-\xc5][\x80-\xbf]|[\xc2-\xc5][\x80-\xbf][A-Za-z]|\xe2\x80[\x90-\xa6]"
)


class UnsureEncodingError(TableError):
    """Several encodings fit the file, and none was named."""

    likeliest = _WESTERN


def decode_text(
    path: Path,
    content: bytes,
    encoding: str | None = None,
    language: str | None = None,
    *,
    or_unicode: bool = False,
    remarks: list[str] | None = None,
) -> str:
    """A file's text without its byte order mark. Raises TableError where the encoding is in doubt.

    `language` is a two-letter code. With `or_unicode`, `encoding` holds only if the file is not Unicode.
    `remarks` is told of a tie that was settled for Windows-1252 or for the language.
    """
    if or_unicode or not encoding:
        encoding = _detect(path, content, encoding, language, [] if remarks is None else remarks)
    try:
        text = content.decode(encoding).removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        problem = f"cannot be read as {encoding} ({error}). Correct `encoding`, or save the file as UTF-8."
        raise TableError(path, problem) from error
    if "\0" in text:
        problem = (
            "the file holds NUL characters. Replace it if it is damaged, or else save it as UTF-8, "
            "or name its `encoding`."
        )
        raise TableError(path, problem, text.count("\n", 0, text.index("\0")) + 1)
    return text


def _detect(path: Path, content: bytes, named: str | None, language: str | None, remarks: list[str]) -> str:
    if content.isascii():
        return named if named and b"\0" in content else "ascii"
    import chardet
    from chardet.registry import REGISTRY

    # chardet weighs only the start of what it is given, and plain lines tell it nothing. The line ends keep
    # it from taking a cell such as ID3 for a binary format's signature, or a last é for UTF-8 cut short.
    lines = content.splitlines(keepends=True)
    telling = b"".join([b"\n" * lines[0].isascii(), *(line for line in lines if not line.isascii()), b"\n"])
    # UTF-16 and UTF-32 cannot be cut into lines as bytes.
    sample = content if b"\0" in content else telling.translate(None, _CONTROLS)
    # Other scripts come in runs. Alone, the Italian è is also a Russian word, and µS a Chinese character.
    scripts = _OTHER_SCRIPTS if re.search(rb"[\x80-\xff]{2}", sample) else ()
    ranking = chardet.detect_all(
        sample,
        ignore_threshold=True,
        max_bytes=len(sample),
        include_encodings=(*_UNICODE, *_LATIN, *scripts),
        compat_names=False,
    )
    scores = {found["encoding"]: found["confidence"] for found in ranking if found["encoding"]}
    best = next(iter(scores), None)
    if best in _UNICODE:
        return best
    if named:
        return named
    if best is None:
        raise TableError(
            path, "the file holds bytes that are not text. Save it as UTF-8, or name its `encoding`."
        )
    _refuse_mixed(path, lines)

    # A few accents fit many code pages equally well. Only then does it count which one is usual.
    is_western = language in REGISTRY[_WESTERN].languages
    usual = [] if is_western else [name for name in scores if language in REGISTRY[name].languages]
    is_other_script = best not in _LATIN and re.search(rb"[\x80-\xff]{4}", sample)
    if not is_other_script and "\ufffd" not in sample.decode(_WESTERN, "replace"):
        usual.append(_WESTERN)
    chosen = next((name for name in usual if scores[best] - scores.get(name, 0) <= _TIE), None)
    if chosen is None and scores[best] < _SURE:
        problem = (
            f"the encoding is unclear; it may be {best}. Save the file as UTF-8, or name its `encoding`."
        )
        error = UnsureEncodingError(path, problem)
        error.likeliest = best
        raise error
    if chosen and sample.decode(chosen, "replace") != sample.decode(best, "replace"):
        remarks.append(
            f"the encoding is taken to be {chosen}, but may be {best}. Check the text, and set `encoding`."
        )
    return chosen or best


def _refuse_mixed(path: Path, lines: list[bytes]) -> None:
    """Refuses rows in UTF-8 among others, which any one encoding would garble."""
    utf8: list[int] = []
    other: list[int] = []
    for number, line in enumerate(lines, 1):
        if not line.isascii():
            (utf8 if line.decode(errors="ignore").encode() == line else other).append(number)
    if utf8 and other and (len(utf8) > len(other) or any(_LATIN_UTF8.search(lines[at - 1]) for at in utf8)):
        problem = (
            f"this line is not UTF-8, but line {utf8[0]} is, so no one `encoding` fits the file. "
            "Save each part as UTF-8 before joining them, or type the odd lines again."
        )
        raise TableError(path, problem, other[0])
