"""Runs any network in fp32, bf16 or int8 by replacing the kernels of its linear layers.

Rounding turns the smallest difference into a visible one, so bf16 and int8 are arranged to give a row the
same bits whichever rows share its batch.
"""

import platform
from collections.abc import Callable, Mapping
from typing import Any

import torch
import torch.nn.functional as F
from llvmlite.binding import get_host_cpu_features
from torch import Tensor
from torch.overrides import TorchFunctionMode

from affectline.features.encoders import attention
from affectline.features.encoders.int8 import Int8Linear
from affectline.settings import Precision

LinearKernel = Callable[[Tensor, Tensor | None], Tensor]


def _x86_extensions() -> set[str]:
    """Returns the processor's extensions as LLVM names them. Only recent releases of torch list them."""
    if platform.machine() != "x86_64":
        return set()
    return {name for name, present in get_host_cpu_features().items() if present}


def has_bf16_kernels(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and "avx512bf16" in _x86_extensions()


def mkl_ignores_avx512(device: torch.device) -> bool:
    """Returns whether torch's fp32 leaves AVX-512 unused, as Intel's MKL does on AMD's processors."""
    # Only AMD's have SSE4a.
    return (
        device.type == "cpu"
        and {"sse4a", "avx512f"} <= _x86_extensions()
        and torch.backends.mkl.is_available()
        and torch.backends.mkldnn.is_available()
    )


class OneDnnLinear:
    """A linear layer in fp32 through oneDNN, which uses AVX-512 on any processor that has it."""

    def __init__(self, weight: Tensor) -> None:
        self._weight = weight.contiguous()

    def __call__(self, rows: Tensor, bias: Tensor | None) -> Tensor:
        """[M, K] -> [M, N]"""
        bias = None if bias is None else bias.contiguous()
        return torch.ops.mkldnn._linear_pointwise(rows, self._weight, bias, "none", [], "")


class Bf16Linear:
    """A linear layer in bf16. It takes rows in blocks of one size, since rounding depends on the size."""

    def __init__(self, weight: Tensor) -> None:
        # Without hardware for it, bf16 is ten times slower than fp32 on the same rounded numbers.
        self._dtype = torch.bfloat16 if has_bf16_kernels(weight.device) else torch.float32
        self._weight = weight.bfloat16().to(self._dtype)
        self._block_rows = 128 if weight.is_cpu else 1024

    def __call__(self, rows: Tensor, bias: Tensor | None) -> Tensor:
        """[M, K] -> [M, N]"""
        padded = F.pad(rows.bfloat16().to(self._dtype), (0, 0, 0, -len(rows) % self._block_rows))
        blocks = [F.linear(block, self._weight).bfloat16() for block in padded.split(self._block_rows)]
        result = torch.cat(blocks)[: len(rows)].float()
        return result if bias is None else result.add_(bias)


_KERNELS: dict[Precision, Callable[[Tensor], LinearKernel]] = {
    "fp32": OneDnnLinear,
    "bf16": Bf16Linear,
    "int8": Int8Linear,
}


def prepare_linear_kernels(network: torch.nn.Module, precision: Precision) -> dict[int, LinearKernel]:
    """Returns the kernel for each linear layer by its weight's `id`, or none if torch's own is best."""
    if precision == "fp32" and not mkl_ignores_avx512(next(network.parameters()).device):
        return {}
    weights = [module.weight for module in network.modules() if isinstance(module, torch.nn.Linear)]
    weights += [weight for name, weight in network.named_parameters() if name.endswith("proj_weight")]
    # A parametrised layer's weight is made anew for each call, so its address may pass to another's.
    weights = [weight for weight in weights if isinstance(weight, torch.nn.Parameter)]
    return {id(weight): _KERNELS[precision](weight.detach()) for weight in weights}


class ReplaceKernels(TorchFunctionMode):
    """A context in which linear layers, and optionally attention, run in the given kernels.

    Intercepts F.linear itself: CLIP and EVA call it on bare weights, where swapping modules would miss.
    """

    def __init__(self, linear_kernels: Mapping[int, LinearKernel], *, custom_attention: bool = False) -> None:
        super().__init__()
        self._linear_kernels = linear_kernels
        self._custom_attention = custom_attention

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if self._custom_attention and func is F.scaled_dot_product_attention:
            func = attention.attend
        return (self._linear if func is F.linear else func)(*args, **(kwargs or {}))

    def _linear(self, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        kernel = self._linear_kernels.get(id(weight))
        if kernel is None or not input.numel() or (bias is not None and bias.shape != weight.shape[:1]):
            return F.linear(input, weight, bias)
        return kernel(input.reshape(-1, input.shape[-1]), bias).view(*input.shape[:-1], -1)
