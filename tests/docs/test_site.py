"""The manual as a site."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]


@pytest.fixture
def clone(tmp_path):
    """The repository, with its own copy of the pages."""
    shutil.copytree(ROOT / "docs", tmp_path / "docs")
    for path in (*ROOT.glob("*.md"), ROOT / "mkdocs.yml"):
        shutil.copy(path, tmp_path)
    for path in ROOT.iterdir():
        if path.name != "site" and not (tmp_path / path.name).exists():
            (tmp_path / path.name).symlink_to(path)
    return tmp_path


def build(folder):
    line = [sys.executable, "-m", "mkdocs", "build"]
    return subprocess.run(line, cwd=folder, capture_output=True, text=True, timeout=300)


def test_the_site_builds_and_names_nothing_to_load_from_the_internet(clone):
    done = build(clone)
    assert done.returncode == 0, done.stderr
    pages = "".join(page.read_text(encoding="utf-8") for page in (clone / "site").rglob("*.html"))
    loaded = re.findall(r'<(?:link|script|img)\b[^>]*\b(?:href|src)="([^"]*)"', pages)
    assert "images/ui.png" in loaded
    assert [address for address in loaded if "//" in address] == []


@pytest.mark.parametrize(
    ("page", "target", "named"),
    [
        ("README.md", "docs/figures.md#nowhere", "#nowhere"),
        # Right for the README's place on the site, but broken in a clone.
        ("README.md", "glossary.md", "glossary.md"),
        ("docs/how-to/ui.md", "../../examples/nothing.sh", "nothing.sh"),
    ],
)
def test_a_broken_link_fails_the_build(clone, page, target, named):
    with (clone / page).open("a") as text:
        text.write(f"\nSee [this]({target}).\n")
    done = build(clone)
    assert done.returncode == 1
    assert named in done.stderr
