import os
from pathlib import Path

import pytest

# Whichever process took one of these last would finish long after the other.
SLOWEST_FILES = ("ui", "cache", "random_edits", "commands", "released_format", "upheaval", "sources")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.stem.removeprefix("test_") not in SLOWEST_FILES)


@pytest.fixture(scope="session")
def data():
    """The folder of real recordings."""
    if not (folder := os.environ.get("AFFECTLINE_TEST_DATA")):
        pytest.skip("AFFECTLINE_TEST_DATA does not name the folder of real recordings")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def small_models(tmp_path_factory):
    """A folder with a small seeded model for each of frames, audio and text."""
    from seeded_models import save_text, save_vision, save_whisper

    folder = tmp_path_factory.mktemp("models")
    save_vision(folder / "frames")
    save_whisper(folder / "audio")
    save_text(folder / "text")
    return folder


@pytest.fixture
def sandbox(tmp_path, small_models):
    from sandbox import Sandbox

    return Sandbox(tmp_path / "project", small_models)
