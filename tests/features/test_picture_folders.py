import shutil

import numpy as np
import pytest
from PIL import Image

from affectline.errors import AbsentModalityError, BadInputError
from affectline.features.contract import Source
from affectline.features.decoders import PictureDecoder, SoundDecoder
from affectline.store.hashes import FileHashes
from generated_corpora import write_pictures
from generated_media import numbered, numbers, truncate, write_numbered


def frames(path, start_s=None, end_s=None):
    return PictureDecoder(np.asarray)(Source(path, {"start_s": start_s, "end_s": end_s}))


@pytest.mark.parametrize("ticks", [np.arange(2), np.arange(32), np.arange(53), np.r_[0:9, 30:41]])
def test_a_folder_gives_the_frames_that_its_video_would(tmp_path, ticks):
    video = write_numbered(tmp_path / "clip.mp4", ticks, bf="0")
    for tick in ticks:
        Image.fromarray(numbered(tick)).save(tmp_path / f"frame_{tick + 1}.PNG")
    (tmp_path / "._frame_1.PNG").touch()
    for span in ((None, None), (0.03, 0.5), (0.05, 99)):
        ours, theirs = frames(tmp_path, *span), frames(video, *span)
        assert numbers(ours) == numbers(theirs)
        np.testing.assert_allclose(ours.time_s, theirs.time_s, atol=1e-9)


def test_the_hash_covers_every_picture_and_nothing_else(tmp_path):
    hashes, folder = FileHashes(tmp_path / "hashes", writable=True), tmp_path / "clip"
    write_pictures(folder, 40, seed=0)
    seen = [hashes.stamp_and_sha256(folder)[1]]
    (folder / "Thumbs.db").touch()
    assert hashes.stamp_and_sha256(shutil.copytree(folder, tmp_path / "copy"))[1] == seen[0]
    for edit in (
        lambda: write_pictures(folder, 1, seed=1),
        lambda: (folder / "000040.jpg").rename(folder / "000041.jpg"),
        lambda: (folder / "000020.jpg").unlink(),
    ):
        edit()
        seen.append(hashes.stamp_and_sha256(folder)[1])
    assert len(set(seen)) == 4


def test_faults(tmp_path):
    write_pictures(tmp_path, 3, seed=0)
    with pytest.raises(AbsentModalityError):
        SoundDecoder(16_000)(Source(tmp_path, {"start_s": None, "end_s": None}))
    with pytest.raises(BadInputError, match=r"end at 0\.12 s"):
        frames(tmp_path, 1, 2)
    truncate(tmp_path / "000002.jpg", keep=0.8)
    with pytest.raises(BadInputError, match=r"000002\.jpg is damaged"):
        frames(tmp_path)
    shutil.copy(tmp_path / "000001.jpg", tmp_path / "other_1.jpg")
    with pytest.raises(BadInputError, match="have one number"):
        frames(tmp_path)
