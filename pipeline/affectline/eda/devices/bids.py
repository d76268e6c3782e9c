"""Reads BIDS physiological recordings: a table with no header, described by JSON sidecars."""

import json
from collections.abc import Sequence
from pathlib import Path

from affectline.eda.channels import Channel, ChannelHeader, Mark, as_bad_input, choose_channel
from affectline.eda.signal_table import read_signal_table
from affectline.errors import BadInputError

SUFFIX = "_physio.tsv.gz"


def sidecars_of(path: Path) -> list[Path]:
    """Returns the sidecars that apply by BIDS's inheritance principle. Later ones override earlier ones."""
    entities = set(path.name.removesuffix(SUFFIX).split("_"))
    folders = []
    for folder in path.absolute().parents:
        folders.append(folder)
        if (folder / "dataset_description.json").exists():
            break
    else:
        # Without that file, the dataset's top is the folder above the subject's.
        subjects = {entity for entity in entities if entity.startswith("sub-")}
        subject = next((at for at, folder in enumerate(folders) if folder.name in subjects), -1)
        folders = folders[: subject + 2]
    return [
        file
        for folder in reversed(folders)
        for file in sorted(folder.glob("*physio.json"), key=lambda file: (file.name.count("_"), file.name))
        if {*file.name.split("_")} <= {*entities, "physio.json"}
    ]


def read_bids(content: bytes, sidecars: Sequence[bytes], column: str | None) -> Channel:
    with as_bad_input("BIDS, because of a JSON sidecar"):
        stated = {key: value for sidecar in sidecars for key, value in json.loads(sidecar).items()}
        if not isinstance(stated.get("Columns"), list):
            raise BadInputError('No JSON sidecar lists the file\'s "Columns". Add them.')
        headings = [
            ChannelHeader.parse(name, stated.get(name, {}).get("Units", "")) for name in stated["Columns"]
        ]
        rates_hz = (float(stated["SamplingFrequency"]),) if "SamplingFrequency" in stated else ()
        # StartTime is that of the first sample on the task's clock, so the task starts at its negative.
        has_start = stated.get("StartTime", "n/a") != "n/a"
        marks = (Mark("StartTime", 0 - float(stated["StartTime"])),) if has_start else ()
    index = choose_channel(headings, column)
    body = read_signal_table(content)
    # The standard forbids a header, but converters write one.
    if body.rows and body.rows[0].cells == stated["Columns"]:
        body = body.without_top(1)
    if body.rows and (width := len(body.rows[0].cells)) != len(headings):
        raise BadInputError(
            f'The table has {width} columns, and "Columns" lists {len(headings)}. Correct it.'
        )
    return Channel(headings[index], body.numbers(index), rates_hz, marks=marks)
