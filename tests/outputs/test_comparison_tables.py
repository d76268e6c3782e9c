"""A comparison's table in each format, with text that each format would otherwise act on."""

import csv
import html
import io
import re
import shutil
import string
import subprocess

import markdown
import pytest

from affectline.outputs.comparison.latex import as_latex
from affectline.outputs.comparison.markdown import as_markdown
from affectline.outputs.comparison.spreadsheet import as_csv

NAMES = ["=1+1", "[a](b) <i>c</i>", "*x* `y` _z_ | &amp; $w$", r"\input{none} 5% a--b"]
NOTE = f"Warning: {string.punctuation} ± café Şő 怒 🙂\nand\x1b more"


def comparison_of(names, note):
    figures = {"value": 61.24, "spread": 0.5, "low": 55.0, "high": 67.0}
    difference = {"value": -3.21, "low": -6.0, "high": -0.01, "p": 0.0001, "p_holm": 0.0003}
    block = {
        "dataset": "my_data",
        "protocol": "5 folds by group",
        "target": None,
        "metric": "weighted_f1",
        "samples": 1440,
        "systems": [{"name": name, "task": name, "system": "probe"} | figures for name in names],
        "differences": [{"name": name, "against": names[0]} | difference for name in names[1:]],
        "notes": [note],
    }
    return {"blocks": [block], "comparisons": len(names) - 1, "notes": []}


def test_markdown_renders_as_the_text_itself():
    page = markdown.markdown(as_markdown(comparison_of(NAMES, NOTE)), extensions=["tables"])
    assert set(re.findall(r"<(\w+)", page)) == {"table", "thead", "tbody", "tr", "th", "td", "strong", "p"}
    cells = list(map(html.unescape, re.findall(r"<td[^>]*>(.*?)</td>", page)))
    assert cells[0] == "<strong>my_data, 5 folds by group, 1,440 samples: weighted F1 [1]</strong>"
    assert cells[5::5] == NAMES
    assert cells[-4:] == ["61.2 ±0.5 (55.0, 67.0)", "=1+1", "-3.2 (-6.0, -0.0)", "<0.001"]
    assert f"[1] Warning: {string.punctuation} ± café Şő 怒 🙂 and  more" in html.unescape(page)


def test_csv_has_no_formula_and_keeps_numbers():
    first, second, *_ = csv.DictReader(io.StringIO(as_csv(comparison_of(NAMES, "@note"))))
    assert (first["name"], second["against"], first["notes"]) == ("'=1+1", "'=1+1", "'@note")
    assert (first["difference"], second["difference"], second["p_holm"]) == ("", "-3.21", "0.0003")


def test_latex_escapes_text_and_sets_minus_signs():
    source = as_latex(comparison_of(NAMES, NOTE))
    assert source.isascii()
    assert (
        r"\textbackslash{}input\{none\} 5\% a-{}-b & 61.2 $\pm$0.5 (55.0, 67.0) & =1+1 & "
        r"$-$3.2 ($-$6.0, $-$0.0) & \textless{}0.001 \\"
    ) in source.splitlines()
    assert r"caf\'{e} \c{S}\H{o} {[}U+6012{]}" in source


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_latex_compiles(tmp_path):
    letters = " ".join(map(chr, range(0x80, 0x250)))
    (tmp_path / "table.tex").write_text(as_latex(comparison_of(NAMES, f"{NOTE} {letters}")))
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{table}\end{document}"
    )
    line = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "paper.tex"]
    done = subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, errors="replace", timeout=120)
    assert done.returncode == 0, done.stdout
    assert (tmp_path / "paper.pdf").read_bytes().startswith(b"%PDF")
