"""The GPU path. Its logic runs on the CPU, and the tests named `on_a_gpu` need CUDA."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import timm
import torch
import torch.nn.functional as F

from affectline.errors import ProjectError, as_shortage_error
from affectline.features.encoders import engine
from affectline.features.kinds import EXTRACTORS, PROFILES
from affectline.formats.media.video import Frames
from affectline.runners.in_process import InProcessRunner
from direct_encoding import load, relative_error, tokens_of
from generated_media import tones
from seeded_models import save_open_clip

pytestmark = pytest.mark.slow

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")
COLUMN = {"frames": "embedding", "audio": "mean", "text": "embedding"}
WINDOW = {"audio": {"window": "padded"}}


def inputs_for(feature, encoder, count=3):
    if feature == "text":
        return [tokens_of(encoder, f"line {at % 10}") for at in range(count)]
    if feature == "audio":
        return [tones(1, seed=at, rate_hz=16000) for at in range(count)]
    height, width = encoder.decode.convert.size_px
    blocks = np.random.default_rng(0).integers(0, 256, (count, 16, height // 8, width // 8, 3), np.uint8)
    return [Frames(clip.repeat(8, 1).repeat(8, 2), np.arange(16.0)) for clip in blocks]


def vectors(feature, results):
    return np.stack([result[COLUMN[feature]] for result in results])


def least_cosine(ours, theirs):
    return F.cosine_similarity(torch.tensor(ours), torch.tensor(theirs), dim=-1).min()


@pytest.fixture
def gpu_passes(monkeypatch):
    monkeypatch.setattr(engine, "PASS_SIZES", {"tokens": (6000, 6000), "frames": (32, 32)})


def limit_memory(monkeypatch, sequences, error=torch.OutOfMemoryError):
    """Attention runs out of memory beyond so many sequences. Returns the list of those it refused."""
    attend, refused = F.scaled_dot_product_attention, []

    def limited(query, *args, **kwargs):
        if len(query) > sequences:
            refused.append(len(query))
            raise error()
        return attend(query, *args, **kwargs)

    monkeypatch.setattr(F, "scaled_dot_product_attention", limited)
    return refused


@pytest.mark.parametrize("feature", COLUMN)
def test_a_pass_halves_until_it_fits_and_stays_there(feature, small_models, gpu_passes, monkeypatch):
    encoder = load(feature, small_models / feature, **WINDOW.get(feature, {}))
    inputs = inputs_for(feature, encoder)
    expected = vectors(feature, encoder.encode(inputs))
    refused = limit_memory(monkeypatch, 2)
    assert relative_error(vectors(feature, encoder.encode(inputs)), expected) < 1e-5
    assert refused
    refused.clear()
    encoder.encode(inputs)
    assert not refused


# Older releases of torch raise a plain RuntimeError.
AcceleratorError = getattr(torch, "AcceleratorError", RuntimeError)
SHORTAGES = [
    AcceleratorError("CUDA error: out of memory\nSearch for `cudaErrorMemoryAllocation' in the docs"),
    RuntimeError("CUDA driver error: out of memory"),
    RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED"),
    RuntimeError("MPS backend out of memory (MPS allocated: 9.01 GB, other allocations: 1.2 MB)"),
    RuntimeError("Invalid buffer size: 14.40 GB"),
    RuntimeError("DefaultCPUAllocator: can't allocate memory: you tried to allocate 8000000000 bytes."),
    MemoryError(),
]


@pytest.mark.parametrize("error", SHORTAGES, ids=lambda error: repr(error)[:40])
def test_a_pass_halves_however_the_shortage_is_spelt(error, gpu_passes):
    def work(size):
        if size > 8:
            raise error
        return size

    assert engine.InferenceEngine(torch.nn.Linear(8, 8), "fp32", "cpu", input_kind="frames").run(work) == 8


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (torch.OutOfMemoryError, r'too little free memory.*device = "cpu"'),
        (lambda: RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED"), "too little free memory"),
        (lambda: AcceleratorError("CUDA error: out of memory"), "too little free memory"),
        (lambda: AcceleratorError("CUDA error: an illegal memory access"), "illegal memory access"),
    ],
)
def test_no_room_for_one_item_says_what_to_do(error, message, small_models, monkeypatch):
    encoder = load("frames", small_models / "frames")
    limit_memory(monkeypatch, 0, error)
    with pytest.raises((ProjectError, RuntimeError), match=message), as_shortage_error():
        encoder.encode(inputs_for("frames", encoder))


def test_a_batch_of_reused_frames_never_spills_into_a_second_pass(small_models, gpu_passes):
    encoder = load("frames", small_models / "frames", reuse_within=0.03)
    assert encoder.batch_length - 1 + 16 == 32


@pytest.fixture
def graphs(monkeypatch, gpu_passes):
    """Makes the CPU take the GPU's way with bf16, and collects what it would have compiled."""
    monkeypatch.setattr(engine, "_compiles", lambda precision, _: precision == "bf16")
    traced = []
    torch.compiler.reset()
    with torch.compiler.set_stance(force_backend=lambda graph, _: traced.append(graph) or graph.forward):
        yield traced
    torch.compiler.reset()


@pytest.mark.parametrize("model", ["frames", "audio", "clip", "eva"])
def test_fused_blocks_compile_once_whatever_the_batch(model, graphs, small_models, tmp_path):
    feature, folder = (model, small_models / model) if model in COLUMN else ("frames", tmp_path)
    if model == "clip":
        tower = {"image_size": 32, "layers": 2, "width": 64, "patch_size": 16}
        text = {"context_length": 4, "vocab_size": 8, "width": 8, "heads": 1, "layers": 1}
        save_open_clip(folder, "ViT-B-32", vision_cfg=tower, text_cfg=text)
    if model == "eva":
        torch.manual_seed(0)
        sizes = {"img_size": 56, "depth": 2}
        eva = timm.create_model("eva02_tiny_patch14_224", **sizes)
        eva.pretrained_cfg["input_size"] = (3, 56, 56)
        timm.models.save_for_hf(eva, folder, model_args=sizes, safe_serialization=True)
    exact, compiled = (load(feature, folder, name, **WINDOW.get(feature, {})) for name in ("fp32", "bf16"))
    assert graphs
    inputs = inputs_for(feature, exact, 2)
    together, alone = vectors(feature, compiled.encode(inputs)), vectors(feature, compiled.encode(inputs[1:]))
    expected = vectors(feature, exact.encode(inputs))

    assert len(graphs) == 1
    assert together.dtype == np.float32
    assert relative_error(alone, together[1:]) < 1e-5
    assert relative_error(together, expected) > 1e-5
    assert least_cosine(together, expected) > 0.999


@pytest.mark.parametrize("feature", ["frames", "audio", "text", "transcript"])
def test_unloading_frees_the_weights_at_once(feature, graphs, small_models, monkeypatch):
    def watching(self, network, *args, **kwargs):
        start(self, network, *args, **kwargs)
        weights.extend(map(weakref.ref, network.parameters()))

    start, weights = engine.InferenceEngine.__init__, []
    monkeypatch.setattr(engine.InferenceEngine, "__init__", watching)
    runner = InProcessRunner("cpu", 60)
    extractor = EXTRACTORS[feature](
        model=str(small_models / feature.replace("transcript", "audio")),
        precision="bf16",
        **WINDOW.get(feature, {}),
    )
    gc.disable()
    try:
        runner._encoders["own"] = extractor.load(extractor.find_weights(small_models, download=False), "cpu")
        assert bool(graphs) == (feature in ("frames", "audio"))
        runner.close()
        assert weights
        assert sum(weight() is not None for weight in weights) == 0
    finally:
        gc.enable()


def test_a_model_without_blocks_still_multiplies_in_bf16(graphs):
    layer, rows = torch.nn.Linear(8, 8), torch.randn(4, 8)
    own = engine.InferenceEngine(layer, "bf16", "cpu", fixed_shape=True)
    assert 1e-4 < relative_error(own.run(lambda _: layer(rows)).numpy(), layer(rows)) < 0.02


def test_blocks_run_uncompiled_where_compiling_fails(graphs, small_models):
    def broken(*_):
        raise RuntimeError("no C compiler")

    with torch.compiler.set_stance(force_backend=broken):
        encoder = load("frames", small_models / "frames", "bf16")
        inputs = inputs_for("frames", encoder, 1)
        uncompiled = vectors("frames", encoder.encode(inputs))
    torch.compiler.reset()
    assert relative_error(uncompiled, vectors("frames", encoder.encode(inputs))) < 1e-5
    assert graphs


def lite(feature, precision, device):
    return load(
        feature, precision=precision, device=device, **PROFILES["lite"][feature] | WINDOW.get(feature, {})
    )


@needs_cuda
@pytest.mark.parametrize("feature", COLUMN)
def test_on_a_gpu_fp32_is_the_cpus_and_bf16_is_close(feature):
    reference = lite(feature, "fp32", "cpu")
    inputs = inputs_for(feature, reference)
    expected = vectors(feature, reference.encode(inputs))
    exact, rounded = (
        vectors(feature, lite(feature, name, "cuda").encode(inputs)) for name in ("fp32", "bf16")
    )
    assert relative_error(exact, expected) < 1e-4
    assert least_cosine(rounded, expected) >= 0.999


@needs_cuda
@pytest.mark.parametrize("feature", COLUMN)
def test_on_a_gpu_threads_and_batch_mates_do_not_matter(feature):
    encoder = lite(feature, "bf16", "cuda")
    inputs = inputs_for(feature, encoder, 12)
    with ThreadPoolExecutor(encoder.concurrent_batches) as threads:
        alone = [result for (result,) in threads.map(encoder.encode, [[one] for one in inputs])]
    assert relative_error(vectors(feature, alone), vectors(feature, encoder.encode(inputs))) < 1e-5


@needs_cuda
def test_on_a_gpu_short_of_memory_the_features_are_the_same():
    encoder = lite("frames", "fp32", "cuda")
    inputs = inputs_for("frames", encoder, 8)
    expected = vectors("frames", encoder.encode(inputs))
    torch.cuda.empty_cache()
    shortages = torch.cuda.memory_stats()["num_ooms"]
    # A full pass needs more than twice this.
    room_bytes = torch.cuda.memory_reserved() + 200e6
    torch.cuda.set_per_process_memory_fraction(room_bytes / torch.cuda.mem_get_info()[1])
    try:
        assert relative_error(vectors("frames", encoder.encode(inputs)), expected) < 1e-4
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert torch.cuda.memory_stats()["num_ooms"] > shortages
