"""The feature in CONTRIBUTING.md, added to a copy of the library as that page says."""

import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

import affectline
from affectline.store.arrays import to_numpy
from processes import command

PAGE = (Path(__file__).parents[2] / "CONTRIBUTING.md").read_text()


def test_a_feature_that_reads_another_takes_one_file_and_one_line(sandbox, tmp_path):
    module, line = re.search("```python\n(.*?)```.*?add the line `(.*?)`", PAGE, re.S).groups()
    library = shutil.copytree(Path(affectline.__file__).parent, tmp_path / "library" / "affectline")
    (library / "features" / "energy.py").write_text(module)
    kinds = library / "features" / "kinds.py"
    kinds.write_text(kinds.read_text().replace("_CLASSES = (\n", f"_CLASSES = (\n    {line}\n"))
    sandbox.settings["datasets"]["clips"]["features"] = ["energy"]
    sandbox.settings["tasks"]["mood"] |= {"model": "probe", "features": ["energy"]}
    sandbox.save()

    done = command("run", "-p", sandbox.root, "--json", env=os.environ | {"PYTHONPATH": str(library.parent)})
    assert done.returncode == 0, done.stderr
    result = json.loads(done.stdout)
    assert {own["feature"]: own["computed"] for own in result["features"]} == {"audio": 8, "energy": 8}
    assert result["tasks"][0]["samples"] == 8
    tokens, norms = (
        to_numpy(pq.read_table(sandbox.root / "store" / "features" / feature, partitioning=None)[column])
        for feature, column in (("audio", "tokens"), ("energy", "norms"))
    )
    assert sorted(map(tuple, np.linalg.norm(tokens, axis=2))) == sorted(map(tuple, norms))
