"""Measures the processor time that features save by sharing their decoding.

    python benchmarks/shared_decoding.py FILM [--spans 6]

It computes two small variants of `frames`, and two of `audio`, on spans of 3 s, together and one by one. The
time is that of this process and its decoders, with the models already loaded.
"""

import argparse
import tempfile
from dataclasses import replace
from pathlib import Path

import psutil
import tomlkit

from affectline.config.project_file import read_project_file
from affectline.extraction.state import ProjectState
from affectline.extraction.updater_setup import open_updater

SPAN_S = 3
RESNET, WHISPER = "timm/resnet18.a1_in1k", "openai/whisper-tiny"
MEDIA = {
    "pictures": {f"px{size}": {"kind": "frames", "model": RESNET, "size_px": size} for size in (64, 96)},
    "sound": {f"layer{layer}": {"kind": "audio", "model": WHISPER, "layer": layer} for layer in (2, 4)},
}


def processor_s():
    own = psutil.Process()
    return sum(sum(process.cpu_times()[:2]) for process in (own, *own.children(recursive=True)))


def measure(runner, groups):
    started_s = processor_s()
    for jobs in groups:
        if failures := runner.compute(jobs, lambda count: None):
            raise SystemExit(str(failures))
    return processor_s() - started_s


def main(film, spans, root):
    rows = "".join(f'"{film.resolve()}",{at * SPAN_S},{(at + 1) * SPAN_S}\n' for at in range(spans))
    (root / "spans.csv").write_text("media,start_s,end_s\n" + rows)
    features = {name: table for variants in MEDIA.values() for name, table in variants.items()}
    dataset = {"path": "spans.csv", "features": list(features)}
    settings = {"profile": "lite", "device": "cpu", "datasets": {"film": dataset}, "features": features}
    (root / "affectline.toml").write_text(tomlkit.dumps(settings))
    with open_updater(ProjectState.of(read_project_file(root), writable=True)) as updater:
        updater.update_samples("film")
        for medium, variants in MEDIA.items():
            jobs = [updater.make_job(name, updater.state.dataset("film").samples)[1] for name in variants]
            # Loads the models, and starts the decoders.
            measure(
                updater.runner, [[replace(job, missing=dict([*job.missing.items()][:1])) for job in jobs]]
            )
            together_s = measure(updater.runner, [jobs])
            alone_s = measure(updater.runner, [[job] for job in jobs])
            print(f"{medium}: {together_s:.2f} s together, {alone_s:.2f} s alone, {together_s / alone_s:.2f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("film", type=Path)
    parser.add_argument("--spans", type=int, default=6)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        main(arguments.film, arguments.spans, Path(folder))
