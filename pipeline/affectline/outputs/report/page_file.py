"""The report's file: writing it, and hiding it behind a notice while its scores may be out of date."""

import hashlib
import shutil
from pathlib import Path

from affectline.store.files import write_atomically
from affectline.store.keys import KEY_LENGTH
from affectline.store.layout import LocalFolder

REPORT_NAME = "report.html"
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


def hide_report(root: Path) -> None:
    """Puts a notice in the place of the page, if there is one that Affectline wrote."""
    path = root / REPORT_NAME
    if path.is_file() and (page := path.read_bytes()) != _NOTICE and SIGNATURE in page:
        write_atomically(LocalFolder(root).earlier_report, lambda temporary: shutil.copy2(path, temporary))
        write_atomically(path, _NOTICE)


def is_report_hidden(root: Path) -> bool:
    path = root / REPORT_NAME
    return path.is_file() and path.read_bytes() == _NOTICE


def page_key(page: bytes) -> str:
    return hashlib.sha256(page).hexdigest()[:KEY_LENGTH]


def last_page(root: Path) -> bytes:
    """Returns the page that is shown or hidden, or no bytes if there is none."""
    path = LocalFolder(root).earlier_report if is_report_hidden(root) else root / REPORT_NAME
    return path.read_bytes() if path.exists() else b""


def write_page(root: Path, page: bytes) -> None:
    """Shows the page. If it has not changed, its file keeps the time at which it was written."""
    path, earlier = root / REPORT_NAME, LocalFolder(root).earlier_report
    if page != last_page(root):
        write_atomically(path, page)
    elif is_report_hidden(root):
        write_atomically(path, lambda temporary: shutil.copy2(earlier, temporary))
    earlier.unlink(missing_ok=True)
