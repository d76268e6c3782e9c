"""Running the `affectline` program, and waiting for other processes."""

import subprocess
import sys
import time
from contextlib import suppress

import psutil


def command(*arguments, python_flags=(), **options):
    line = [sys.executable, *python_flags, "-m", "affectline_cli", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, timeout=600, **options)


def imported_modules(stderr):
    """From the output of `python -X importtime`."""
    return {
        line.rpartition("|")[2].strip() for line in stderr.splitlines() if line.startswith("import time:")
    }


def eventually(attempt, seconds=180):
    deadline_s = time.monotonic() + seconds
    while time.monotonic() < deadline_s:
        with suppress(OSError):
            if result := attempt():
                return result
        time.sleep(0.5)
    raise TimeoutError


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
