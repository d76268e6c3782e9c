import pytest

from affectline.errors import AbsentModalityError
from affectline.formats.media.cuts import find_cuts
from generated_episodes import ANN, BO, STREET, write_episode
from generated_media import write_clip

SHOTS = [(ANN, 5.2), (BO, 4.4), (ANN, 4.8), (STREET, 5)]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("keyframes-at-cuts.mp4", {}),
        ("fixed-groups.mp4", {"x264-params": "keyint=75:scenecut=0"}),
        ("open-groups.mkv", {"x264-params": "keyint=50:scenecut=0:open-gop=1"}),
        ("late-start.ts", {"first_s": 7, "codec": "mpeg2video", "g": "12"}),
        ("only-keyframes.avi", {"codec": "mjpeg", "pix_fmt": "yuvj420p"}),
    ],
)
def test_cuts_are_placed_and_only_the_new_place_is_novel(tmp_path, name, options):
    cuts = find_cuts(write_episode(tmp_path / name, SHOTS, **options))
    assert cuts.time_s == pytest.approx([5.2, 9.6, 14.4], abs=0.2)
    assert max(cuts.novelty[:2]) < 0.01 < 0.1 < cuts.novelty[2]


def test_one_moving_shot_has_no_cut(tmp_path):
    assert not len(find_cuts(write_episode(tmp_path / "a.mp4", [(ANN, 8)], g="25")).time_s)


def test_sound_alone_has_no_cuts_to_find(tmp_path):
    with pytest.raises(AbsentModalityError):
        find_cuts(write_clip(tmp_path / "a.mp4", video=False))
