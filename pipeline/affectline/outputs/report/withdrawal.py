"""Taking a project's report down while its scores may be out of date, and putting it back."""

import shutil
from pathlib import Path

from affectline.store.files import write_atomically
from affectline.store.layout import PrivateFolder

FILE_NAME = "report.html"
SIGNATURE = b'<meta name="generator" content="Affectline">'

_NOTICE = b"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
%s
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>Affectline report</title>
</head>
<body style="font-family: system-ui, sans-serif; max-width: 40em; margin: 4em auto; line-height: 1.5">
<h1>This report has no current scores</h1>
<p>The last run has not finished. It is still at work, or it was stopped, or the project file is wrong.</p>
<p><code>affectline status</code> says what is current, and <code>affectline run</code> writes this page
again.</p>
</body>
</html>
""" % (SIGNATURE,)


def withdraw_report(root: Path) -> None:
    """Puts a notice in the place of the page, if there is one that Affectline wrote."""
    path = root / FILE_NAME
    if path.is_file() and (page := path.read_bytes()) != _NOTICE and SIGNATURE in page:
        write_atomically(PrivateFolder(root).earlier_report, lambda temporary: shutil.copy2(path, temporary))
        write_atomically(path, _NOTICE)


def is_withdrawn(root: Path) -> bool:
    path = root / FILE_NAME
    return path.is_file() and path.read_bytes() == _NOTICE


def last_page(root: Path) -> bytes:
    """The page that is up, or the one that was withdrawn. Empty if there is none."""
    path = PrivateFolder(root).earlier_report if is_withdrawn(root) else root / FILE_NAME
    return path.read_bytes() if path.exists() else b""


def show_page(root: Path, page: bytes) -> None:
    """A page that has not changed keeps the time at which it was written."""
    if page != last_page(root):
        write_atomically(root / FILE_NAME, page)
    elif is_withdrawn(root):
        write_atomically(
            root / FILE_NAME, lambda temporary: shutil.copy2(PrivateFolder(root).earlier_report, temporary)
        )
    PrivateFolder(root).earlier_report.unlink(missing_ok=True)
