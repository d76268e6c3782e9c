"""Finds the NVIDIA GPUs that torch can use, and explains why it cannot use the others."""

import os
import re
import subprocess
import warnings
from contextlib import suppress

import torch

# The oldest driver for each major version of CUDA.
_FIRST_DRIVERS = {11: 450, 12: 525, 13: 580}
# The last release whose usual wheel, for CUDA 12.6, has kernels for everything from Maxwell to Hopper.
_OLDER_TORCH = "`pip install 'torch<2.8' torchvision`"


def usable_gpus() -> list[int]:
    """Returns torch's indices of the GPUs that its runtime sees and for which it has kernels."""
    return [index for index, capability in enumerate(_capabilities()) if _has_kernels(capability)]


def why_unusable() -> str | None:
    """Returns why there are no `usable_gpus`, with the remedy, or None if there is no NVIDIA GPU."""
    if capabilities := _capabilities():
        built = [capability for _, capability in _architectures()]
        remedy = "`pip install --upgrade torch torchvision`" if capabilities[0] > max(built) else _OLDER_TORCH
        return (
            f"torch {torch.__version__} has no kernels for the {torch.cuda.get_device_name(0)}. "
            f"Install a release that has: {remedy}."
        )
    if (driver := _driver_version()) is None:
        return None
    if torch.version.cuda is None:
        return (
            f"torch {torch.__version__} is built without CUDA. "
            "Run `pip uninstall torch torchvision`, and then `pip install torch torchvision`."
        )
    if driver < (needed := _FIRST_DRIVERS.get(int(torch.version.cuda.partition(".")[0]), 0)):
        return (
            f"The NVIDIA driver, {driver}, is too old for the CUDA {torch.version.cuda} of torch "
            f"{torch.__version__}. Update it to {needed} or newer"
            + (f", or run {_OLDER_TORCH}." if driver >= _FIRST_DRIVERS[12] else ".")
        )
    if (named := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return f"CUDA_VISIBLE_DEVICES is '{named}', which leaves no GPU. Correct it by `nvidia-smi -L`."
    return (
        "CUDA does not start on the GPU that `nvidia-smi` lists. If it is in MIG mode, name an instance in "
        "CUDA_VISIBLE_DEVICES. Otherwise `python -c 'import torch; torch.cuda.init()'` gives the cause."
    )


def _capabilities() -> list[tuple[int, int]]:
    """Returns the compute capability of each GPU that CUDA's runtime sees."""
    found: list[tuple[int, int]] = []
    # torch may count by the driver's list, which includes GPUs that MIG or an old driver puts out of reach.
    with warnings.catch_warnings(), suppress(AssertionError, RuntimeError, torch.cuda.DeferredCudaCallError):
        warnings.simplefilter("ignore")
        for index in range(torch.cuda.device_count() if torch.cuda.is_available() else 0):
            found.append(torch.cuda.get_device_capability(index))
    return found


def _architectures() -> list[tuple[str, tuple[int, int]]]:
    """Returns what this torch was compiled for, such as ("sm", (8, 6)). It is empty for AMD's GPUs."""
    matches = (re.match(r"(sm|compute)_(\d+)", name) for name in torch.cuda.get_arch_list())
    return [(match[1], divmod(int(match[2]), 10)) for match in matches if match]


def _has_kernels(capability: tuple[int, int]) -> bool:
    """Returns whether this torch has code for a GPU of that compute capability.

    Binary code runs on later cards of its major version, and PTX ("compute") on any later card.
    """
    built = _architectures()
    return not built or any(
        first <= capability and (kind == "compute" or first[0] == capability[0]) for kind, first in built
    )


def _driver_version() -> int | None:
    """Returns the driver's major version, or None if it lists no GPU, as on a login node."""
    query = ["nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"]
    with suppress(OSError, ValueError, subprocess.SubprocessError):
        return int(subprocess.check_output(query, text=True, timeout=30).partition(".")[0])
    return None
