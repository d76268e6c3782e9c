"""Two quick projects, each with one plug-in feature that needs neither torch nor a solver."""

import tomli_w

import affectline
from affectline.config.project_file import read_project_file
from affectline.extraction.state import ProjectState
from affectline.extraction.updater_setup import open_updater

NOISE_PLUGIN = """
import zlib
from pathlib import Path
import numpy as np
from affectline import BadInputError
from affectline.plugins import Feature

class Noise(Feature):
    name, reads, columns = "noise", "text", {"values": (64,)}
    scale: float = 1.0

    def compute(self, text):
        if text.startswith("bad"):
            raise BadInputError("it is spoilt")
        if text == "big" and Path(__file__).with_name("little-memory").exists():
            raise MemoryError
        return {"values": self.scale * np.random.default_rng(zlib.crc32(text.encode())).random(64)}
"""


class NoiseProject:
    def __init__(self, root, store="store", count=6):
        self.root = root
        root.mkdir(parents=True)
        (root / "lab.py").write_text(NOISE_PLUGIN)
        self.texts = [f"line {number}" for number in range(count)]
        self.settings = {
            "plugins": ["lab.py"],
            "store": str(store),
            "datasets": {"d": {"path": "labels.csv", "features": ["noise"]}},
            "features": {"noise": {}},
        }

    def file(self):
        """Saves the project first."""
        (self.root / "affectline.toml").write_text(tomli_w.dumps(self.settings))
        rows = "".join(f"s{at},{text},{'ab'[at % 2]},g{at // 2}\n" for at, text in enumerate(self.texts))
        (self.root / "labels.csv").write_text("id,text,label,group\n" + rows)
        return read_project_file(self.root)

    def scale(self, value):
        self.settings["features"]["noise"]["scale"] = value

    def update(self, **options):
        with open_updater(ProjectState.of(self.file(), writable=True), **options) as updater:
            updater.update_samples("d")
            (report,) = updater.update_features("d", ["noise"])
        return report

    def values(self):
        return affectline.open(self.root).features("d", "noise").to_pylist()

    def parts(self):
        return sorted((self.root / self.settings["store"]).glob("features/*/*/*.parquet"))


def tree(folder):
    """Everything that a change to a folder would show in."""
    return {path: (path.stat().st_size, path.stat().st_mtime_ns) for path in folder.rglob("*")}


LEVEL_PLUGIN = """
from affectline.plugins import Feature
class Level(Feature):
    name, reads, columns = "level", "eda", {"level": ()}
    def compute(self, recording):
        return {"level": recording.microsiemens[0]}
"""


def write_level(path, level):
    path.write_text("time_s,eda\n" + "".join(f"{at / 4},{level}.{at}\n" for at in range(9)))


def write_level_project(root, options="", tables=""):
    root.mkdir(parents=True, exist_ok=True)
    (root / "lab.py").write_text(LEVEL_PLUGIN)
    dataset = '[datasets.lab]\npath = "labels.csv"\nfeatures = ["level"]'
    (root / "affectline.toml").write_text(f'plugins = ["lab.py"]\n{options}\n{dataset}\n{tables}')
    (root / "labels.csv").write_text(
        "eda,label,split\n1.csv,a,train\n2.csv,b,train\n3.csv,a,test\n4.csv,b,test\n"
    )
    for level in range(1, 5):
        write_level(root / f"{level}.csv", level)
    return root
