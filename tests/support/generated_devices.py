"""Small files in the formats of EDA devices."""

import gzip
import json

import fastavro
import numpy as np

START_S = 1_600_000_000


def wandering(count, seed=0):
    return (3 + np.random.default_rng(seed).normal(0, 0.02, count).cumsum()).round(6)


def write_e4(folder, values, tags_s=None):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "EDA.csv").write_text("".join(f"{value:.6f}\n" for value in (START_S, 4, *values)))
    if tags_s is not None:
        (folder / "tags.csv").write_text("".join(f"{START_S + tag_s:.2f}\r\n" for tag_s in tags_s))
    return folder / "EDA.csv"


def write_avro(path, start_s, values, *, rate_hz=4.0, tags_s=(), serial="A"):
    def record(name, **fields):
        return {"type": "record", "name": name, "fields": [{"name": n, "type": t} for n, t in fields.items()]}

    def array(items):
        return {"type": "array", "items": items}

    signal = record("Eda", timestampStart="long", samplingFrequency="float", values=array("float"))
    raw = record("Raw", eda=signal, tags=record("Tags", tagsTimeMicros=array("long")))
    start_us, *tags_us = (round((START_S + time_s) * 1e6) for time_s in (start_s, *tags_s))
    data = {
        "eda": {"timestampStart": start_us, "samplingFrequency": rate_hz, "values": list(values)},
        "tags": {"tagsTimeMicros": tags_us},
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        schema = record("Top", deviceSn="string", rawData=raw)
        fastavro.writer(file, schema, [{"deviceSn": serial, "rawData": data}], codec="deflate")


def write_bids(top, values, **sidecar):
    path = top / "sub-01/beh/sub-01_task-film_physio.tsv.gz"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress("".join(f"0.1\t{value}\n" for value in values).encode()))
    (top / "task-film_physio.json").write_text(json.dumps({"Columns": ["cardiac", "GSR"], **sidecar}))
    return path
