"""The `lite` encoders in other runtimes, against Affectline's own: CPU time on one thread, and results.

    pip install onnx onnxruntime torchao ninja pydot tabulate
    pip install --no-deps openvino nncf    # without their telemetry
    python benchmarks/runtimes.py CLIP [--feature audio] [--only NAME...]

Getting ready counts imports, conversion and the first pass, and is not cached. Contestants take turns.
"""

import argparse
import copy
import statistics
import tempfile
import time
from os import times
from pathlib import Path

import torch
import whisper

from affectline.features.audio import AudioExtractor
from affectline.features.contract import Source
from affectline.features.decoders import RATE_HZ, SoundDecoder
from affectline.features.encoders import engine
from affectline.features.encoders.vision import load_vision_model
from affectline.features.encoders.whisper_weights import load_audio_encoder
from affectline.features.frames import FramesExtractor
from affectline.features.kinds import PROFILES
from affectline.formats.media.video import read_frames

FRAMES, WINDOWS = 4, 2
REPEATS = 7


def frames_trial(clip):
    """A network whose first result is [B, D], and a batch of its inputs."""
    extractor = FramesExtractor(precision="fp32", **PROFILES["lite"]["frames"])
    model = load_vision_model(extractor.find_weights(Path(), download=True))
    frames = read_frames(clip, None, None, count=FRAMES, convert=model.crop).pixels
    pixels = torch.tensor((frames / 255 - model.mean) / model.std).float()
    return model.network, pixels.permute(0, 3, 1, 2).contiguous()


def audio_trial(clip):
    extractor = AudioExtractor(precision="fp32", **PROFILES["lite"]["audio"])
    network = load_audio_encoder(extractor.find_weights(Path(), download=True))
    network.register_forward_hook(lambda module, inputs, states: (states.mean(dim=1),))
    # Whisper's own subclass casts its weight on every call, and torchao would pass over it.
    for module in network.modules():
        if isinstance(module, torch.nn.Linear):
            module.__class__ = torch.nn.Linear
    waveform = SoundDecoder(RATE_HZ)(Source(clip, {"start_s": None, "end_s": None}))
    return network, whisper.log_mel_spectrogram(whisper.pad_or_trim(waveform)).repeat(WINDOWS, 1, 1)


TRIALS = {"frames": frames_trial, "audio": audio_trial}


def ours(precision):
    def prepare(network, inputs, folder):
        own = engine.InferenceEngine(network, precision, "cpu")
        return lambda inputs: own.run(lambda _: network(inputs)[0])

    return prepare


def compiled(network, inputs, folder):
    for block in network.blocks:
        block.compile()
    return lambda inputs: network(inputs)[0]


def torchao_int8(network, inputs, folder):
    from torchao.quantization import Int8DynamicActivationInt8WeightConfig, quantize_

    quantize_(network, Int8DynamicActivationInt8WeightConfig())
    return lambda inputs: network(inputs)[0]


def export(network, inputs, folder):
    torch.onnx.export(network, (inputs,), folder / "model.onnx", dynamo=False, opset_version=20)
    return folder / "model.onnx"


def onnx_runtime(quantise):
    def prepare(network, inputs, folder):
        import onnxruntime
        from onnxruntime.quantization import quantize_dynamic

        onnxruntime.disable_telemetry_events()
        path = export(network, inputs, folder)
        if quantise:
            quantize_dynamic(path, path := folder / "int8.onnx", ["MatMul"], per_channel=True)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(path, options)
        return lambda inputs: session.run(None, {session.get_inputs()[0].name: inputs.numpy()})[0]

    return prepare


def open_vino(quantise):
    def prepare(network, inputs, folder):
        import openvino

        core = openvino.Core()
        graph = core.read_model(export(network, inputs, folder))
        if quantise:
            import nncf

            # Its scales are fixed beforehand. Taking them from the very inputs is the best case.
            calibration = nncf.Dataset([inputs.numpy()])
            graph = nncf.quantize(graph, calibration, subset_size=1, model_type=nncf.ModelType.TRANSFORMER)
        options = {"INFERENCE_NUM_THREADS": 1, "INFERENCE_PRECISION_HINT": "f32"}
        model = core.compile_model(graph, "CPU", options)
        return lambda inputs: model(inputs.numpy())[0]

    return prepare


RUNTIMES = {
    "fp32": ours("fp32"),
    "int8": ours("int8"),
    "onnxruntime-fp32": onnx_runtime(quantise=False),
    "onnxruntime-int8": onnx_runtime(quantise=True),
    "openvino-fp32": open_vino(quantise=False),
    "openvino-int8": open_vino(quantise=True),
    "torchao-int8": torchao_int8,
    "compile-fp32": compiled,
}


def cpu_s():
    """With the children's, since a compiler is one."""
    return time.process_time() + times().children_user + times().children_system


@torch.no_grad()
def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("clip", type=Path)
    parser.add_argument("--feature", choices=TRIALS, default="frames")
    parser.add_argument("--only", nargs="+", choices=RUNTIMES, default=list(RUNTIMES))
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    engine.CORES = 1
    network, inputs = TRIALS[arguments.feature](arguments.clip)
    with_other_mates = torch.cat([inputs[:1], -inputs[1:]])

    runs, ready_s = {}, {}
    for name in dict.fromkeys(["fp32", *arguments.only]):
        with tempfile.TemporaryDirectory() as folder:
            started_s = cpu_s()
            runs[name] = RUNTIMES[name](copy.deepcopy(network).eval(), inputs, Path(folder))
            runs[name](inputs)
            ready_s[name] = cpu_s() - started_s
    pass_s = {name: [] for name in runs}
    for _ in range(REPEATS):
        for name, run in runs.items():
            started_s = time.process_time()
            run(inputs)
            pass_s[name].append(time.process_time() - started_s)

    exact = torch.as_tensor(runs["fp32"](inputs))
    print(
        "| Runtime | ms an input | Getting ready, s | Cosine | Change with other batch-mates |\n"
        + "|---" * 5
        + "|"
    )
    for name, run in runs.items():
        result, other = (torch.as_tensor(run(own)) for own in (inputs, with_other_mates))
        input_ms = 1000 * statistics.median(pass_s[name]) / len(inputs)
        cosine = torch.cosine_similarity(result, exact).mean()
        change = (result[0] - other[0]).norm() / result[0].norm()
        print(f"| {name} | {input_ms:.0f} | {ready_s[name]:.1f} | {cosine:.4f} | {change:.0%} |")


if __name__ == "__main__":
    main()
