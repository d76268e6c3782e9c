"""Small media files for tests, and ways to spoil them."""

from pathlib import Path

import av
import numpy as np

FPS = 25
RATE_HZ = 44100
BITS = 10


def write_clip(path, *, seconds=1.0, seed=0, video=True, audio=True, size=(96, 64)):
    """Writes H.264 and AAC with the index first, or PCM alone for a .wav path. `size` is (width, height)."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    wav = path.suffix == ".wav"
    options = {"movflags": "+faststart"} if path.suffix == ".mp4" else {}
    with av.open(f"file:{path}", "w", container_options={"fflags": "+bitexact", **options}) as out:
        packets = []
        picture_stream = add_video(out, size) if video and not wav else None
        sound_stream = add_audio(out, "pcm_s16le" if wav else "aac") if audio else None
        if picture_stream:
            rng = np.random.default_rng([seed, 0])
            width, height = size
            blocks = rng.integers(0, 256, (height // 8 + 1, width // 8 + 1, 3), np.uint8)
            pattern = blocks.repeat(8, 0).repeat(8, 1)[:height, :width]
            pictures = (np.roll(pattern, index, 1) for index in range(max(1, round(seconds * FPS))))
            packets += encode_pictures(picture_stream, pictures)
        if sound_stream:
            packets += encode_sound(sound_stream, tones(seconds, seed=seed)[None])
        mux(out, packets)
    return path


def numbered(tick):
    """A picture that spells its own time in black and white stripes."""
    stripes = (255 * (tick >> np.arange(BITS) & 1)).astype(np.uint8).repeat(8)
    return np.broadcast_to(stripes[None, :, None], (32, 8 * BITS, 3))


def numbers(frames):
    return ((frames.pixels[:, 16, 4::8, 1] > 127) @ (1 << np.arange(BITS))).tolist()


def write_numbered(path, ticks, *, shift=0, codec="libx264", audio_s=0, **options):
    with av.open(str(path), "w") as out:
        video = add_video(out, (8 * BITS, 32), codec, **options)
        audio = add_audio(out, "aac") if audio_s else None
        packets = encode_pictures(video, map(numbered, ticks), ticks + shift)
        mux(out, packets + (encode_sound(audio, tones(audio_s)[None]) if audio else []))
    return path


def truncate(path, *, keep=0.5):
    """Cuts the file in place to a share of its bytes."""
    content = Path(path).read_bytes()
    Path(path).write_bytes(content[: int(len(content) * keep)])
    return path


def damage(path, *, at=0.5, length=4096, seed=None):
    """Overwrites `length` bytes from a share of the way in: with zeros, or with noise if `seed` is given."""
    content = bytearray(Path(path).read_bytes())
    start = int(len(content) * at)
    length = min(length, len(content) - start)
    content[start : start + length] = (
        bytes(length) if seed is None else np.random.default_rng(seed).bytes(length)
    )
    Path(path).write_bytes(content)
    return path


def tones(seconds, *, seed=0, rate_hz=RATE_HZ):
    """Three seeded tones that waver, so that no two stretches are alike: float32 [n]."""
    rng = np.random.default_rng([seed, 1])
    time_s = np.arange(round(seconds * rate_hz)) / rate_hz
    waves = [
        np.sin(2 * np.pi * pitch_hz * time_s + 20 * np.sin(2 * np.pi * waver_hz * time_s))
        for pitch_hz, waver_hz in zip(rng.uniform(200, 2000, 3), rng.uniform(0.5, 3, 3), strict=True)
    ]
    return (0.15 * np.sum(waves, axis=0)).astype(np.float32)


def add_video(out, size, codec="libx264", *, pix_fmt="yuv420p", **options):
    stream = out.add_stream(codec, rate=FPS, options=options)
    stream.width, stream.height = size
    stream.pix_fmt = pix_fmt
    stream.thread_count = 1
    return stream


def add_audio(out, codec, *, rate_hz=RATE_HZ, layout="mono"):
    return out.add_stream(codec, rate=rate_hz, layout=layout)


def encode_pictures(stream, pictures, ticks=None):
    """Packets of RGB pictures [H, W, 3], shown one after another or at `ticks`, which count 1/FPS s."""
    packets = []
    for index, picture in enumerate(pictures):
        frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), "rgb24")
        frame.pts = index if ticks is None else int(ticks[index])
        packets += stream.encode(frame)
    return packets + stream.encode(None)


def encode_sound(stream, channels, *, start_s=0.0):
    """Packets of float32 [channels, n]."""
    packets = []
    for offset in range(0, channels.shape[1], 4096):
        chunk = np.ascontiguousarray(channels[:, offset : offset + 4096])
        frame = av.AudioFrame.from_ndarray(chunk, "fltp", stream.layout.name)
        frame.sample_rate = stream.rate
        frame.pts = round(start_s * stream.rate) + offset
        packets += stream.encode(frame)
    return packets + stream.encode(None)


def mux(out, packets):
    out.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
