"""Projects of several tables whose made-up feature tells each sample's true class, however it is spelt."""

import numpy as np
import tomli_w

from generated_suites import write_csv
from planted import fill


def project(root, models, tables, *, computed=True, **task):
    """`tables` are dataset -> rows of (true class as a number, label, split or group)."""
    root.mkdir(parents=True, exist_ok=True)
    role = "group" if task.get("folds") else "split"
    for name, rows in tables.items():
        cells = [(f"{name} {at}", label, place) for at, (_, label, place) in enumerate(rows)]
        write_csv(root / f"{name}.csv", ["text", "label", role], cells)
    settings = {
        "profile": "lite",
        "datasets": {name: {"path": f"{name}.csv"} for name in tables},
        "features": {"text": {"model": str(models / "text")}},
        "tasks": {"task": {"datasets": list(tables), **task}},
    }
    (root / "affectline.toml").write_text(tomli_w.dumps(settings))
    for name, rows in tables.items() if computed else ():
        fill(root, name, {"text": lambda at, rows=rows: {"embedding": np.eye(12)[rows[at][0]]}})
    return root


def rows_of(labels, *places, times=3):
    """Each label, as the class of its position, in each split or group."""
    return [(at, label, place) for place in places for at, label in enumerate(labels) if label] * times
