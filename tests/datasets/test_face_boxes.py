"""The table of face boxes that a dataset may come with."""

import pytest

from affectline.datasets.table import TableDataset
from affectline.errors import ProjectError
from affectline.features.people import PeopleExtractor
from affectline.features.people_tracking.given_boxes import box_at
from affectline.samples import FaceBox, samples_from_table, samples_table

HEADER = "id,person,time_s,x0,y0,x1,y1\n"


@pytest.fixture
def read(tmp_path):
    (tmp_path / "labels.csv").write_text("id,media,start_s,end_s\none,a.mp4,10,14\ntwo,b.mp4,,\n")

    def read(text):
        (tmp_path / "boxes.csv").write_text(text, encoding="utf-8")
        return TableDataset(path="labels.csv", boxes="boxes.csv").read(tmp_path)

    return read


def test_boxes_reach_their_sample_and_survive_the_index(read):
    samples = read(HEADER + "one,Ann,0:10.5,0.1,0.2,0.3,0.4\none,Bo,,0.5,0,1,1\n")
    assert samples[0].boxes == (FaceBox("ann", 10.5, 0.1, 0.2, 0.3, 0.4), FaceBox("bo", None, 0.5, 0, 1, 1))
    assert samples[1].boxes is None
    assert samples_from_table(samples_table(samples)) == samples


def test_two_spellings_of_a_name_are_one_person(read):
    samples = read(HEADER + "one,Zo\u00eb,11,0,0,1,1\none,zoe\u0308,12,0,0,1,1\n")
    assert {box.person for box in samples[0].boxes} == {"zo\u00eb"}


def test_spreadsheet_without_times(read):
    samples = read("Faces\nID;Person;X0;Y0;X1;Y1\ntwo;1;0,125;0,2;1,000;0,4\n")
    assert samples[1].boxes == (FaceBox("1", None, 0.125, 0.2, 1, 0.4),)


def test_key_follows_the_boxes_but_not_names_or_row_order(read):
    extractor = PeopleExtractor(model="any", precision="fp32", detector="cascade")
    rows = ["one,a,11,0,0,.5,.5\n", "one,a,12,0,0,.6,.5\n", "one,b,11,.5,.5,1,1\n"]

    def source(text):
        return extractor.source(read(HEADER + text)[0])

    assert source("".join(rows)) == source("".join(rows[::-1]).replace(",b,", ",c,"))
    assert source("".join(rows)) != source("".join(rows).replace(".6", ".7"))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("onr,a,,0,0,1,1", "line 2: no sample has the id 'onr'. Did you mean 'one'"),
        ("one,a,,10,20,80,90", "not within 0..1. Divide"),
        ("one,a,,0.5,0.5,0.2,0.2", "not a size"),
        ("one,a,,0,0,,1", "'x1' is empty"),
        ("one,a,,0,0,1,1\none,b,,0,0,1,1\none,c,,0,0,1,1", "line 4: 'one' has a third person"),
        ("one,a,11,0,0,1,1\none,A,11,0,0,1,1", "line 3: .* on line 2"),
        ("one,a,11,0,0,1,1\none,a,,0,0,1,1", "line 3: .* on line 2"),
        ("one,a,,0,0,1,1\none,a,11,0,0,1,1", "line 3: .* on line 2"),
        ("one,a,1,0,0,1,1\none,a,2,0,0,1,1", "from the start of the media"),
    ],
)
def test_wrong_tables(read, rows, message):
    with pytest.raises(ProjectError, match=message):
        read(HEADER + rows)


def test_a_misspelt_time_column_is_not_taken_for_none(read):
    with pytest.raises(ProjectError, match="time_s"):
        read("id,person,time,x0,y0,x1,y1\none,a,11,0,0,1,1\none,a,12,0,0,1,1\n")


def test_a_gap_in_timed_boxes_is_out_of_shot():
    rows = [[time_s, time_s / 10, 0, 1, 1] for time_s in (1.0, 1.1, 1.2, 1.3, 2.0)]
    assert box_at(rows, 1.12)[0] == pytest.approx(0.11)
    assert box_at(rows, 1.5) is None
    assert box_at(rows[:1], 1.4)[0] == pytest.approx(0.1)
    assert box_at(rows[:1], 1.6) is None
