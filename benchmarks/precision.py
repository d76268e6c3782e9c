"""Compare the `lite` models' bf16 and int8 features with their fp32 ones.

python benchmarks/precision.py FOLDER_OF_MP4_CLIPS MELD_FOLDER [--clips 12] [--lines 200] [--device cuda]
"""

import argparse
import sys
from pathlib import Path

import numpy as np

from affectline.datasets.dialogue.meld import MeldDataset
from affectline.features.kinds import PROFILES

sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
from direct_encoding import load, of_media, of_text

READERS = {
    "frames": lambda encoder, clip: of_media(encoder, clip)["embedding"],
    "audio": lambda encoder, clip: of_media(encoder, clip)["mean"],
    "text": of_text,
}


def spread(items, count):
    return items[:: max(1, len(items) // count)][:count]


def unit_vectors(feature, precision, device, inputs):
    encoder = load(feature, precision=precision, device=device, **PROFILES["lite"][feature])
    vectors = np.vstack([READERS[feature](encoder, one) for one in inputs])
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("meld")
    parser.add_argument("--clips", type=int, default=12)
    parser.add_argument("--lines", type=int, default=200)
    parser.add_argument("--device", default="cpu")
    arguments = parser.parse_args()
    clips = spread(sorted(arguments.folder.rglob("*.mp4")), arguments.clips)
    lines = spread([sample.text for sample in MeldDataset(path=arguments.meld).read(Path())], arguments.lines)
    print("| Cosine with fp32: mean (lowest) | bf16 | int8 |\n|---|---|---|")
    for feature in READERS:
        inputs = lines if feature == "text" else clips
        exact, *rounded = (
            unit_vectors(feature, name, arguments.device, inputs) for name in ("fp32", "bf16", "int8")
        )
        cosines = [(exact * vectors).sum(axis=1) for vectors in rounded]
        print(f"| `{feature}` |", " | ".join(f"{own.mean():.5f} ({own.min():.5f})" for own in cosines), "|")


if __name__ == "__main__":
    main()
