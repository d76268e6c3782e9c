from pathlib import Path

from affectline.features.decoders import picture_source, sound_source
from affectline.samples import Sample, samples_from_table, samples_table


def test_a_sound_file_replaces_the_track_and_is_heard_whole():
    sample = Sample("a", media=Path("a.avi"), start_s=3, end_s=5, audio=Path("a.wav"), language="en")
    assert sound_source(sample) == sound_source(Sample("b", media=Path("a.wav"), language="en"))
    assert picture_source(sample) == picture_source(Sample("b", media=Path("a.avi"), start_s=3, end_s=5))
    assert picture_source(Sample("a", audio=Path("a.wav"))) is None
    assert samples_from_table(samples_table([sample])) == [sample]
