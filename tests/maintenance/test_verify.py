import json

import pyarrow as pa
import pytest
from typer.testing import CliRunner

import affectline
from affectline.maintenance.remove_garbage import collect_garbage
from affectline.maintenance.verify import verify_store
from affectline.store.layout import ModelFiles
from affectline.store.parts import DamagedPartError, write_part
from affectline.store.weights_checksum import write_weights_checksum
from affectline_cli.main import app
from generated_media import truncate
from plugin_projects import NoiseProject, tree


def flip(path, share=0.25):
    content = bytearray(path.read_bytes())
    content[int(len(content) * share)] ^= 0x80
    path.write_bytes(content)


def verify(lab):
    result = CliRunner().invoke(app, ["verify", "-p", str(lab.root), "--json"], catch_exceptions=False)
    return result.exit_code, [entry["path"] for entry in json.loads(result.stdout)["damaged"]]


@pytest.fixture
def lab(tmp_path):
    lab = NoiseProject(tmp_path / "project")
    lab.update()
    lab.texts += ["one more", "bad line"]
    lab.update()
    return lab


def test_a_sound_store_is_left_as_it_is(lab):
    before = tree(lab.root)
    assert verify(lab) == (0, [])
    assert tree(lab.root) == before


@pytest.mark.parametrize("spoil", [flip, truncate])
@pytest.mark.parametrize(
    ("pattern", "computed"),
    [("features/*/*/*", 6), ("failures/*/*/*", 0), ("index/d/noise/*", 0), ("current/d/noise", 0)],
)
def test_damage_is_found_and_the_next_run_repairs_just_that(lab, spoil, pattern, computed):
    values = lab.values()
    spoil(path := min((lab.root / "store").glob(pattern)))
    assert verify(lab) == (1, [str(path)])
    assert lab.update().counts() == {"computed": computed, "cached": 7 - computed, "absent": 0, "failed": 1}
    assert lab.values() == values
    assert verify(lab) == (0, [])
    assert "leftover" in [item.kind for item in collect_garbage(lab.file()).items]
    assert not list(lab.root.rglob("*.damaged"))


def test_flipped_values_are_not_served_before_or_after(lab):
    flip(lab.parts()[0])
    with pytest.raises(DamagedPartError, match="affectline verify"):
        lab.values()
    verify(lab)
    with pytest.raises(affectline.StaleError):
        lab.values()


@pytest.mark.parametrize("name", ["weights.safetensors", "predictions.parquet"])
def test_a_model_goes_whole_if_either_of_its_files_is_damaged(lab, name):
    folder = lab.root / "store" / "models" / ("a" * 32)
    write_part(folder / "predictions.parquet", pa.table({"id": ["s0"]}), {})
    (folder / "weights.safetensors").write_bytes(bytes(100))
    write_weights_checksum(ModelFiles(folder))
    assert not verify_store(lab.file()).damaged
    flip(folder / name)
    assert [damage.path for damage in verify_store(lab.file()).damaged] == [folder]
    assert not folder.exists()


@pytest.mark.parametrize("content", [b"\xff" * 32, bytes(32)])
def test_a_run_repairs_a_pointer_that_is_not_text(lab, content):
    (lab.root / "store" / "current" / "d" / "noise").write_bytes(content)
    assert lab.update().computed == 0
    assert verify(lab) == (0, [])
