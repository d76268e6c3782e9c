"""Runs one of this package's modules in a child process that ends with its parent."""

import ctypes
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from multiprocessing.connection import Connection, Pipe

_PR_SET_PDEATHSIG = 1


class ChildProcess:
    """Runs `module`, which calls `serve_parent`. On Linux it ends with the thread that started it."""

    def __init__(self, module: str, environment: Mapping[str, str]) -> None:
        self.connection, theirs = Pipe()
        # Not multiprocessing: forking is unsafe beside torch, and spawning runs the user's script again.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", module, str(theirs.fileno())],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), **environment},
            # Ctrl-C goes to the parent alone, which then stops its children.
            process_group=0,
        )
        theirs.close()

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def ending(self) -> str:
        """Waits for the process to end, and returns its signal or exit status in words."""
        status = self._process.wait()
        return str(signal.strsignal(-status)) if status < 0 else f"exit status {status}"

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()


@contextmanager
def serve_parent() -> Iterator[Connection]:
    """Yields the child's end of the connection, and exits when the parent ends, even by `kill -9`."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    try:
        yield Connection(int(sys.argv[1]))
    except (EOFError, ConnectionError):
        # An orderly exit would wait for threads whose work nobody wants.
        os._exit(0)
