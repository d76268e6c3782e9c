"""A decoder that does what its file says. It lives in a module so that worker processes can import it."""

import os
import signal
import sys
import time

from affectline.errors import AbsentModalityError, BadInputError


def decode(source):
    order = source.details.get("order") or source.path.read_text()
    with source.path.with_name("log").open("a") as log:
        log.write(f"{os.getpid()} {'torch' in sys.modules}\n")
    match order:
        case "hang":
            time.sleep(3600)
        case "crash":
            os.kill(os.getpid(), signal.SIGKILL)
        case "memory":
            raise MemoryError
        case "starved":
            raise BadInputError("it seems spoilt") from MemoryError()
        case "bad":
            raise BadInputError("it is spoilt")
        case "absent":
            raise AbsentModalityError("it is silent")
        case "rewrite":
            source.path.write_text("7")
            return 7.0
    return float(order)


def negated(source):
    return -decode(source)
