"""`affectline run`, with a stopwatch on the loading of models and on the work that follows.

python -m speed.timed_run PROJECT ABLATION [OPTION...]

ABLATION is a name in `speed.ablations`, or empty.
"""

import sys

import psutil

from affectline.cores import usable_cores
from affectline.runners.encoding_loop import EncodingLoop
from affectline.runners.in_process import InProcessRunner
from affectline_cli.main import main
from speed.ablations import ABLATIONS
from speed.phases import phase, save_phases, seconds


def decoders_s():
    """The decoding processes' time so far, as a share of all the cores."""
    return sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children()) / usable_cores()


def run_loop(flow, run=EncodingLoop.run):
    """Decoding overlaps loading and encoding. Its share of the cores is taken out of their times."""
    before_s = decoders_s()
    with phase("encoding"):
        transient_failures = run(flow)
    after_s = decoders_s()
    seconds["loading"] -= before_s - seconds["decoding"]
    seconds["encoding"] -= after_s - before_s
    seconds["decoding"] = after_s
    save_phases(project)
    return transient_failures


if __name__ == "__main__":
    project, ablation = sys.argv[1], sys.argv.pop(2)
    if ablation:
        ABLATIONS[ablation]()
    EncodingLoop.run, InProcessRunner._encoder = run_loop, phase("loading")(InProcessRunner._encoder)
    sys.argv[1:1] = ["run", "-p"]
    main()
