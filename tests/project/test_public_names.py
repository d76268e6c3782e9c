"""Every import path that the released docs name still works, each in a fresh interpreter."""

import subprocess
import sys

import pytest

NAMES = [
    *(
        f"affectline.{name}"
        for name in ("open", "Project", "AffectlineError", "BadInputError", "ProjectError", "StaleError")
    ),
    "affectline.eda.read",
    "affectline.eda.decompose",
    "affectline.eda.images.signal_images",
    "affectline.features.prosody.DESCRIPTORS",
    "affectline.plugins.Corpus",
    "affectline.plugins.Feature",
]


def run(program):
    return subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)


@pytest.mark.parametrize("name", NAMES)
def test_a_name_can_be_reached_as_an_attribute_and_imported(name):
    module, _, last = name.rpartition(".")
    result = run(f"import affectline; found = {name}; from {module} import {last}; assert found is {last}")
    assert result.returncode == 0, result.stderr


def test_dagster_finds_the_definitions():
    from affectline_assets.definitions import defs

    assert callable(defs)


def test_a_decoding_process_does_not_import_the_datasets():
    result = run(
        "import sys, affectline.runners.decoder_process; print('affectline.datasets' in sys.modules)"
    )
    assert result.stdout == "False\n", result.stderr
