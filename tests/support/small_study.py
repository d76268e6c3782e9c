"""A project whose one feature is a plug-in that needs neither torch nor a solver, so that runs are quick."""

PLUGIN = """
from affectline.plugins import Feature
class Level(Feature):
    name, reads, columns = "level", "eda", {"level": ()}
    def compute(self, recording):
        return {"level": recording.microsiemens[0]}
"""


def write_level(path, level):
    path.write_text("time_s,eda\n" + "".join(f"{at / 4},{level}.{at}\n" for at in range(9)))


def write_study(root, options="", tables=""):
    root.mkdir(parents=True, exist_ok=True)
    (root / "lab.py").write_text(PLUGIN)
    dataset = '[datasets.lab]\npath = "labels.csv"\nfeatures = ["level"]'
    (root / "affectline.toml").write_text(f'plugins = ["lab.py"]\n{options}\n{dataset}\n{tables}')
    (root / "labels.csv").write_text(
        "eda,label,split\n1.csv,a,train\n2.csv,b,train\n3.csv,a,test\n4.csv,b,test\n"
    )
    for level in range(1, 5):
        write_level(root / f"{level}.csv", level)
    return root
