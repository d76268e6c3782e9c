"""Peak memory of `affectline run` for 240 clips and for ten times as many.

    python benchmarks/memory_scaling.py [--clips 240 2400]

The clips last 1 to 2 s and the seeded encoders have one small layer, so that it takes minutes. Decoded
inputs are as large as `lite`'s. Exits with 1 if memory grows by over 10%. Needs the `dev` extra and
the ffmpeg program.
"""

import argparse
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
import transformers as hf

from episode import FFMPEG
from side_by_side import measure
from speed.contenders import Contest
from speed.workloads import save_whisper

MAX_RATIO = 1.1
LENGTHS = 50


def save_vision(folder):
    torch.manual_seed(0)
    config = hf.Dinov2Config(
        hidden_size=128,
        num_hidden_layers=1,
        num_attention_heads=2,
        mlp_ratio=1,
        image_size=224,
        patch_size=28,
    )
    hf.Dinov2Model(config).save_pretrained(folder)
    crop = {"height": 224, "width": 224}
    hf.BitImageProcessor(size={"shortest_edge": 224}, crop_size=crop).save_pretrained(folder)


def write_clips(folder, count):
    """Copies of a few clips, each made another file to the store by a last box that players skip.

    Their lengths vary, because libraries keep kernels for each shape that they have met.
    """
    contents, choose = [], random.Random(0).choice
    for step in range(LENGTHS):
        sources = ["-f", "lavfi", "-i", "testsrc2=s=224x224:r=16", "-f", "lavfi", "-i", "sine"]
        subprocess.run([*FFMPEG, *sources, "-t", str(1 + step / LENGTHS), folder / "clip.mp4"], check=True)
        contents.append((folder / "clip.mp4").read_bytes())
    clips = [folder / f"{number}.mp4" for number in range(count)]
    for number, clip in enumerate(clips):
        clip.write_bytes(choose(contents) + (12).to_bytes(4) + b"free" + number.to_bytes(4))
    return clips


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--clips", type=int, nargs=2, default=[240, 2400])
    counts = sorted(parser.parse_args().clips)
    peaks_gb = []
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        save_vision(root / "vision")
        save_whisper(80, 512, 8, 1, root / "speech")
        clips = write_clips(root, counts[-1])
        print("| Clips | Stored GB | Peak GB |\n|---|---|---|")
        # The first run compiles kernels, which takes memory of its own.
        for number, count in enumerate([1, *counts]):
            contest = Contest(clips[:count], False, str(root / "vision"), str(root / "speech"), "cpu")
            _, peak_gb = measure(contest.command("int8", project := root / f"project {number}"))
            if number:
                peaks_gb.append(peak_gb)
                stored_gb = sum(path.stat().st_size for path in project.rglob("*.parquet")) / 1e9
                print(f"| {count:,} | {stored_gb:.2f} | {peak_gb:.2f} |", flush=True)
    print(f"\n{counts[1] / counts[0]:g} times the clips: {peaks_gb[1] / peaks_gb[0]:.2f} times the memory")
    sys.exit(int(peaks_gb[1] > MAX_RATIO * peaks_gb[0]))


if __name__ == "__main__":
    main()
