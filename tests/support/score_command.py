"""Running `affectline score` on lists of labels."""

import json

from typer.testing import CliRunner

from affectline_cli.main import app
from generated_suites import write_csv


def scored(folder, metric, gold, answers, header=("id", "label")):
    tables = (
        *("--gold", write_csv(folder / "gold.csv", ["id", "label"], enumerate(gold))),
        *(
            "--predictions",
            write_csv(folder / "mine.csv", header, [(at, *own) for at, own in enumerate(answers)]),
        ),
    )
    result = CliRunner().invoke(app, ["score", metric, *map(str, tables), "--json"], catch_exceptions=False)
    return json.loads(result.stdout), result.stderr
