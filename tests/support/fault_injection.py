"""Real `affectline run` processes, and ways to wreck them. The test and the benchmark share these."""

import json
import os
import resource
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

import psutil

import affectline
from affectline.config.project_file import read_project_file
from affectline.extraction.state import ProjectState
from generated_media import write_clip
from processes import is_alive

SPANS_PER_CLIP = 100
DEADLINE_S = 300

# It waits instead of computing, so that a run lasts long and costs little, and says when each sample is done.
PLUGIN = """
import hashlib, os, time
import numpy as np
from affectline.plugins import Feature

class Spectrum(Feature):
    name, reads, columns = "spectrum", "sound", {"power": (257,), "mark": (2,)}

    def compute(self, waveform):
        started_s = time.time()
        time.sleep(float(os.environ["SAMPLE_S"]))
        digest = hashlib.sha256(waveform.tobytes()).digest()
        mark = int.from_bytes(digest[:3]), int.from_bytes(digest[3:6])
        os.write(2, f"\\ndone {mark[0]} {mark[1]} {started_s}\\n".encode())
        return {"power": abs(np.fft.rfft(waveform, 512)), "mark": mark}
"""


def write_corpus(folder, samples):
    """Spans of AAC clips."""
    rows = []
    for number in range(samples):
        clip, span = divmod(number, SPANS_PER_CLIP)
        if not span:
            write_clip(folder / f"{clip}.mp4", seconds=SPANS_PER_CLIP / 20 + 0.2, seed=clip, video=False)
        rows.append(f"s{number},{clip}.mp4,{span / 20},{(span + 1) / 20}\n")
    (folder / "labels.csv").write_text("id,media,start_s,end_s\n" + "".join(rows))
    return folder / "labels.csv"


def write_project(root, table, store="store", decode_deadline_s=300):
    root.mkdir(parents=True, exist_ok=True)
    (root / "lab.py").write_text(PLUGIN)
    (root / "affectline.toml").write_text(
        f'plugins = ["lab.py"]\nstore = "{store}"\ndecode_deadline_s = {decode_deadline_s}\ndevice = "cpu"\n'
        f'[datasets.d]\npath = "{table}"\nfeatures = ["spectrum"]\n'
    )
    return root


def features(root):
    return affectline.open(root).features("d", "spectrum")


def index_of(root):
    return ProjectState.of(read_project_file(root)).feature("d", "spectrum").index


def stored_marks(root):
    return {tuple(map(int, row["mark"])) for row in index_of(root).rows(["mark"]).values()}


def parts(root):
    return sorted(read_project_file(root).store.root.glob("features/*/*/*.parquet"))


class Run:
    def __init__(self, root, sample_s):
        self.root = root
        # A sample's mark -> when work on it began
        self.done = {}
        self.messages = []
        # How many of those a kill found unstored.
        self.lost = 0
        self._seen = set()
        self.process = psutil.Popen(
            [sys.executable, "-m", "affectline_cli", "run", "-p", root, "--json"],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | {"SAMPLE_S": str(sample_s)},
            start_new_session=True,
        )
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.survivors(0):
            process.kill()

    def _listen(self):
        for line in self.process.stderr:
            match line.split():
                case ["done", first, second, started_s]:
                    self.done[int(first), int(second)] = float(started_s)
                case [_, *_]:
                    self.messages.append(line.rstrip())

    def wait_until(self, condition):
        deadline_s = time.monotonic() + DEADLINE_S
        while not (result := condition()):
            assert self.process.poll() is None, self.messages
            assert time.monotonic() < deadline_s
            time.sleep(0.05)
        return result

    def decoders(self):
        found = []
        for child in self.process.children(recursive=True):
            self._seen.add(child)
            with suppress(psutil.NoSuchProcess):
                found += [child] * ("affectline.runners.decoder_process" in child.cmdline())
        return found

    def signal_decoders(self, number, decoders=None):
        """SIGSTOP hangs them and SIGSEGV crashes them. Returns once the run has got rid of them."""
        decoders = decoders or self.wait_until(self.decoders)
        for decoder in decoders:
            with suppress(psutil.NoSuchProcess):
                decoder.rlimit(resource.RLIMIT_CORE, (0, 0))
                decoder.send_signal(number)
        self.wait_until(lambda: not any(map(is_alive, decoders)))

    def kill(self):
        """Returns the seconds from the start of the oldest finished sample that was not stored."""
        self.decoders()
        self.process.send_signal(signal.SIGKILL)
        killed_s = time.time()
        self.process.wait()
        self._listener.join(5)
        kept = stored_marks(self.root)
        lost_s = [started_s for mark, started_s in self.done.items() if mark not in kept]
        self.lost = len(lost_s)
        return killed_s - min(lost_s, default=killed_s)

    def finish(self):
        """The exit status, and the feature's counts if there are any."""
        status = self.process.wait(DEADLINE_S)
        self._listener.join(5)
        report = json.loads(self.process.stdout.read() or "{}")
        return status, next(iter(report.get("features", ())), None)

    def survivors(self, patience_s=5):
        """Whatever the run started that is still alive."""
        deadline_s = time.monotonic() + patience_s
        for pid in psutil.pids():
            with suppress(OSError, psutil.NoSuchProcess):
                if os.getsid(pid) == self.process.pid:
                    self._seen.add(psutil.Process(pid))
        while (alive := list(filter(is_alive, self._seen))) and time.monotonic() < deadline_s:
            time.sleep(0.05)
        return alive
