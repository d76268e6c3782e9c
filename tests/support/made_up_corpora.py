"""Projects of several small corpora, each with one made-up feature."""

import numpy as np
import tomli_w
from rich.console import Console

from affectline_cli.printing.scores import describe_scores
from generated_suites import write_csv
from made_up_features import store_features

BRIEFLY = {"epochs": 1, "width": 8, "ablations": False}
NETWORKS = [
    {"model": "fusion", "fusion": "conv_attention", **BRIEFLY},
    *({"model": model, **BRIEFLY} for model in ("dialogue", "pair", "forecast", "signal_image")),
]


def corpus(classes, actors=4, times=3, *, offset=0.0, noise=0.1, seed=0):
    """Rows whose `vector` is their class's axis, plus their actor's offset. `classes` is label -> axis."""
    random, rows = np.random.default_rng(seed), []
    for actor in range(actors):
        own = random.normal(0, offset, 8)
        for label, axis in list(classes.items()) * times:
            vector = np.eye(8)[axis] + own + random.normal(0, noise, 8)
            rows.append({"label": label, "group": f"{actor:02}", "vector": vector})
    return rows


def as_dialogues(rows):
    """Makes each group a dialogue of two speakers, as some models need."""
    return [
        row | {"dialogue": row["group"], "speaker": "ab"[at % 2] + row["group"]}
        for at, row in enumerate(rows)
    ]


def project_of_corpora(root, models, corpora, *, computed=True, **task):
    """`corpora` is name -> rows. The task trains on those that its `test_on` does not name."""
    root.mkdir(parents=True, exist_ok=True)
    for name, rows in corpora.items():
        columns = [column for column in rows[0] if column != "vector"]
        cells = [(f"{name} {at}", *map(row.get, columns)) for at, row in enumerate(rows)]
        write_csv(root / f"{name}.csv", ["text", *columns], cells)
    settings = {
        "profile": "lite",
        "datasets": {name: {"path": f"{name}.csv"} for name in corpora},
        "features": {"text": {"model": str(models / "text")}},
        "tasks": {
            "task": {"datasets": [name for name in corpora if name not in task.get("test_on", ())], **task}
        },
    }
    (root / "affectline.toml").write_text(tomli_w.dumps(settings))
    for name, rows in corpora.items() if computed else ():
        store_features(root, name, {"text": lambda at, rows=rows: {"embedding": rows[at]["vector"]}})
    return root


def printed(summary):
    """The summary as the terminal shows it, on one line."""
    console = Console(markup=False, width=200, color_system=None)
    with console.capture() as capture:
        console.print(*describe_scores(summary, console), sep="\n")
    return " ".join(capture.get().split())


def methods_of(state):
    from affectline.outputs.report.methods import Methods
    from affectline.outputs.report.results import results_of

    return " ".join(Methods(state, [], results_of(state)[0]).paragraphs)
