"""Which GPUs count, and the remedy where none does. torch's answers and `nvidia-smi` are simulated."""

import os

import pytest
import torch

from affectline.errors import ProjectError
from affectline.features.encoders.devices import choose_device
from affectline.runners.local import visible_gpus

CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"]
CUDA_12 = ["sm_50", "sm_60", "sm_70", "sm_75", "sm_80", "sm_86", "sm_90"]
V100, A100, RTX_4090, RTX_5090 = (7, 0), (8, 0), (8, 9), (12, 0)


@pytest.fixture
def machine(monkeypatch, tmp_path):
    def simulate(cards=(), listed=None, driver="580.65.06", cuda="13.0", named=None):
        """CUDA's runtime sees `cards`, and the driver lists `listed` GPUs."""

        def capability(index):
            assert index < len(cards), "Invalid device id"
            return cards[index]

        listed = len(cards) if listed is None else listed
        program = tmp_path / "nvidia-smi"
        program.write_text("#!/bin/sh\n" + (f"echo {driver}\n" * listed or "echo No devices; exit 6\n"))
        program.chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
        if named is not None:
            monkeypatch.setenv("CUDA_VISIBLE_DEVICES", named)
        monkeypatch.setattr(torch.version, "cuda", cuda)
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
        for name, function in {
            "is_available": lambda: bool(cards),
            "device_count": lambda: listed,
            "get_device_capability": capability,
            "get_device_name": lambda index: "card",
            "get_arch_list": lambda: CUDA_13 if cuda == "13.0" else CUDA_12,
            "set_device": lambda index: None,
        }.items():
            monkeypatch.setattr(torch.cuda, name, function)

    return simulate


@pytest.mark.parametrize(
    ("state", "workers", "device"),
    [
        ({"cards": [A100, RTX_4090]}, ["0", "1"], "cuda"),
        ({"cards": [A100] * 2, "named": "5, GPU-a"}, ["5", "GPU-a"], "cuda"),
        ({"cards": [A100], "named": "1,9"}, ["1"], "cuda"),
        ({"cards": [V100] * 2, "cuda": "12.4"}, ["0", "1"], "cuda"),
        ({"cards": [V100, A100, A100], "named": "3,4,5"}, ["4", "5"], "cuda:1"),
        ({"cards": [(13, 0)]}, ["0"], "cuda"),
        # In MIG mode, a process sees one instance.
        ({"cards": [A100], "listed": 4}, ["0"], "cuda"),
        ({"listed": 2, "named": ""}, [], "cpu"),
        ({}, [], "cpu"),
    ],
)
def test_gpus_count_as_torch_can_use_them(state, workers, device, machine, caplog):
    machine(**state)
    assert (visible_gpus(), str(choose_device())) == (workers, device)
    assert not caplog.text


@pytest.mark.parametrize(
    ("state", "remedy"),
    [
        ({"cards": [V100] * 2}, "no kernels for the card. .*'torch<2.8'"),
        ({"cards": [RTX_5090], "cuda": "12.4"}, "no kernels for the card. .*--upgrade torch"),
        ({"listed": 2, "driver": "535.104.05"}, "535, is too old .* 580 or newer, or .*'torch<2.8'"),
        ({"listed": 2, "driver": "470.82.01", "cuda": "12.4"}, r"525 or newer\.$"),
        ({"listed": 2, "cuda": None}, "built without CUDA"),
        ({"listed": 2, "named": "7"}, "CUDA_VISIBLE_DEVICES is '7'"),
        ({"listed": 2}, "MIG mode"),
    ],
)
def test_a_gpu_that_cannot_be_used_has_its_remedy(state, remedy, machine, caplog):
    machine(**state)
    assert (visible_gpus(), choose_device().type) == ([], "cpu")
    with pytest.raises(ProjectError, match=remedy) as refusal:
        choose_device("cuda")
    (warning,) = caplog.messages
    assert str(refusal.value).endswith(warning.removeprefix("The GPU is not used."))


def test_a_machine_without_a_gpu_is_not_told_to_change_torch(machine):
    machine(cuda=None)
    with pytest.raises(ProjectError, match="finds no cuda device"):
        choose_device("cuda")
