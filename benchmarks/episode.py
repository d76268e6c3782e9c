"""Time getting an episode's frames and audio against one plain ffmpeg decode of the file.

    python benchmarks/episode.py FOLDER [--minutes 4.5 45] [--repeats 3] [--preset medium]

The episodes are generated once and kept in FOLDER; 45 minutes take about 0.9 GB. Each has 600 lines to 45
minutes. Every line's 16 frames, cropped for the `lite` model, and its 16 kHz audio go through the runner to
encoders that do nothing. Whole processes are timed, in turns. Exits with 1 if the longest episode misses the
targets. Needs the `dev` extra, the ffmpeg program, and an otherwise idle machine.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from affectline.cores import usable_cores
from affectline.features.contract import LoadedExtractor, Source
from affectline.features.crop import Crop
from affectline.features.decoders import PictureDecoder, SoundDecoder
from affectline.runners.active_job import ActiveJob
from affectline.runners.contract import Input
from affectline.runners.decode_pool import DecodePool
from affectline.runners.encoding_loop import EncodingLoop
from affectline.runners.in_process import MAX_DECODERS
from affectline.store.feature_cache import CacheWriter, FeatureCache
from affectline.store.hashes import stamp_of
from affectline.store.layout import Store

MAX_RATIO, MAX_GB = 1.3, 2
SECONDS_PER_LINE = 4.5
WIDTH, HEIGHT, FPS, REEL_S = 1280, 720, 24, 54
CORES = usable_cores()
FFMPEG = ["ffmpeg", "-nostdin", "-v", "error", "-y"]


def texture(rng, width, height):
    """Detail at every scale, weaker as it gets finer, as in a photograph."""
    total = np.full((height, width, 3), 110.0)
    for cell_px in (256, 64, 16, 4):
        cells = rng.integers(0, 256, (height // cell_px + 2, width // cell_px + 2, 3), np.uint8)
        layer = Image.fromarray(cells).resize((width, height), Image.Resampling.BICUBIC)
        total += (np.asarray(layer) - 128.0) * cell_px**0.5 / 32
    return total.clip(0, 255).astype(np.uint8)


def pictures(rng):
    """Shots of 2 to 7 s: a slow pan over a scene, with two figures that sway in front of it."""
    while True:
        scene, figures = texture(rng, WIDTH + 400, HEIGHT + 200), [texture(rng, 300, 460) for _ in range(2)]
        speed_px, phases = rng.uniform(0, 2), rng.uniform(0, 6, 2)
        for frame in range(rng.integers(2 * FPS, 7 * FPS)):
            left, top = round(frame * speed_px), round(frame * speed_px / 2)
            picture = scene[top : top + HEIGHT, left : left + WIDTH].copy()
            for side, (figure, phase) in enumerate(zip(figures, phases, strict=True)):
                x = 200 + 560 * side + round(60 * np.sin(frame / 15 + phase))
                y = 220 + round(25 * np.sin(frame / 9 + phase))
                picture[y : y + 460, x : x + 300] = figure
            yield picture


def build(folder, minutes, preset):
    """One reel of H.264 at 2.5 Mbit/s with grain and stereo AAC, repeated by stream copy."""
    reel, episode = folder / f"reel-{preset}.mp4", folder / f"episode-{preset}-{minutes:g}.mp4"
    partial = folder / "partial.mp4"
    if not reel.exists():
        inputs = f"-f rawvideo -pix_fmt rgb24 -s {WIDTH}x{HEIGHT} -r {FPS} -i -"
        inputs += " -f lavfi -i anoisesrc=c=pink:seed=1"
        video = f"-vf format=yuv420p,noise=c0s=4:c0f=t -c:v libx264 -preset {preset} -b:v 2500k"
        options = f"{inputs} {video} -c:a aac -ac 2 -b:a 128k -t {REEL_S}".split()
        with subprocess.Popen([*FFMPEG, *options, partial], stdin=subprocess.PIPE) as encoder:
            for _, picture in zip(range(REEL_S * FPS), pictures(np.random.default_rng(0)), strict=False):
                encoder.stdin.write(picture)
        if encoder.returncode:
            sys.exit("ffmpeg could not encode the reel")
        partial.rename(reel)
    if not episode.exists():
        loop = ["-stream_loop", "-1", "-i", reel, "-c", "copy", "-t", str(60 * minutes)]
        subprocess.run([*FFMPEG, *loop, partial], check=True)
        partial.rename(episode)
    return episode


def spans_s(minutes):
    """Lines of 1 to 4.4 s, one in every 4.5 s, so that no long silence can be skipped."""
    rng = np.random.default_rng(0)
    for line in range(round(60 * minutes / SECONDS_PER_LINE)):
        length_s = rng.uniform(1, 4.4)
        start_s = line * SECONDS_PER_LINE + rng.uniform(0, SECONDS_PER_LINE - length_s)
        yield round(start_s, 3), round(start_s + length_s, 3)


def read(episode, minutes):
    """As `affectline run` does: the pictures in one flow, then the sound in another."""
    missing = {
        f"{start_s}": Input(Source(episode, {"start_s": start_s, "end_s": end_s}), stamp_of(episode))
        for start_s, end_s in spans_s(minutes)
    }
    crop = Crop(256, (224, 224), Image.Resampling.BICUBIC, round_down=True)
    pool = DecodePool(min(CORES, MAX_DECODERS), deadline_s=120)
    try:
        for name, decode in {"frames": PictureDecoder(crop), "audio": SoundDecoder(16_000)}.items():
            with tempfile.TemporaryDirectory() as store:
                cache = FeatureCache(Store(Path(store)), {"feature": name})
                encoder = LoadedExtractor(
                    decode, lambda batch: [{"x": np.zeros(1)} for _ in batch], lambda _: 1, 1
                )
                transient_failures = EncodingLoop(
                    [ActiveJob(missing, encoder, CacheWriter(cache, {}))], pool, lambda _: None
                ).run()
                if len((contents := cache.contents()).stored) != len(missing):
                    causes = transient_failures or contents.failed or contents.absent
                    sys.exit(f"Some lines have no {name}: {causes}")
    finally:
        pool.close()


def timed(command):
    """Seconds on the clock, seconds of CPU, and the peak GB of the process and its children together."""
    from side_by_side import measure

    before_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    wall_s, peak_gb = measure(command)
    return wall_s, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before_s, peak_gb


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--minutes", type=float, nargs="+", default=[4.5, 45])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--preset", default="medium", help="x264's; ultrafast is the cheapest to decode")
    parser.add_argument("--read", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.read:
        return read(arguments.read, arguments.minutes[0])

    arguments.folder.mkdir(parents=True, exist_ok=True)
    print(f"Medians of {arguments.repeats} runs, {CORES} cores\n")
    print("| Minutes | Lines | ffmpeg s | Affectline s | Ratio | Ratio of CPU time | Peak GB |")
    print("|---" * 7 + "|")
    results = []
    for minutes in sorted(arguments.minutes):
        episode = build(arguments.folder.resolve(), minutes, arguments.preset)
        own = [sys.executable, __file__, arguments.folder, "--read", episode, "--minutes"]
        if not results:
            timed([*own, "0.1"])  # compiles the resize, once for an installation
        commands = [*FFMPEG, "-i", episode, "-f", "null", "-"], [*own, str(minutes)]
        runs = [[timed(command) for command in commands] for _ in range(arguments.repeats)]
        (plain_s, plain_cpu_s, _), (own_s, own_cpu_s, _) = np.median(runs, axis=0)
        peak_gb = max(ours[2] for _, ours in runs)
        results.append((minutes, own_s, peak_gb))
        print(
            f"| {minutes:g} | {len(list(spans_s(minutes)))} | {plain_s:.1f} | {own_s:.1f} | "
            f"{own_s / plain_s:.2f} | {own_cpu_s / plain_cpu_s:.2f} | {peak_gb:.2f} |",
            flush=True,
        )
    if len(results) > 1:
        length, time, memory = np.divide(results[-1], results[0])
        print(f"\n{length:.1f} times the length: {time:.1f} times the time, {memory:.2f} times the memory")
    sys.exit(int(own_s > MAX_RATIO * plain_s or peak_gb > MAX_GB))


if __name__ == "__main__":
    main()
