"""Compiles a transformer's blocks under bf16 autocast, which is how `bf16` runs on a GPU."""

import threading
import weakref
from collections.abc import Iterator
from typing import Any, cast

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

# Compiling sets flags for the whole process, which another thread must not meet. On a GPU a call only
# queues kernels, so taking turns costs little.
_ONE_AT_A_TIME = threading.Lock()
# torch counts those of all models together, each halving of a pass included, and would stop compiling at 8.
_MAX_SHAPES = 64


def compile_in_bf16(block: nn.Module, device: torch.device) -> None:
    """Replaces the block's `forward` by a compiled one in bf16, whose inputs and outputs stay fp32.

    Blocks of the same code and shapes are compiled once.
    """
    forward = type(block).forward

    def in_bf16(module: nn.Module, *args: Any, **kwargs: Any) -> Any:
        with torch.autocast(device.type, torch.bfloat16):
            return tree_map_only(Tensor, Tensor.float, forward(module, *args, **kwargs))

    compiled = torch.compile(in_bf16, dynamic=False)
    config = torch._dynamo.config
    limit = "recompile_limit" if hasattr(config, "recompile_limit") else "cache_size_limit"
    # The block holds `call`. Were it held in turn, its weights would outlast the encoder.
    weak_block = weakref.ref(block)

    def call(*args: Any, **kwargs: Any) -> Any:
        # Without a C compiler, or on a card that Triton lacks, torch warns and runs the block as it is.
        with _ONE_AT_A_TIME, config.patch({"suppress_errors": True, limit: _MAX_SHAPES}):
            return compiled(cast(nn.Module, weak_block()), *args, **kwargs)

    block.forward = call


def repeated_blocks(network: nn.Module) -> Iterator[nn.Module]:
    """Yields a transformer's blocks: the outermost lists of like modules that hold linear layers."""
    children = list(network.children())
    is_run = isinstance(network, nn.ModuleList | nn.Sequential) and len(set(map(type, children))) == 1
    for child in children:
        if is_run and any(isinstance(module, nn.Linear) for module in child.modules()):
            yield child
        else:
            yield from repeated_blocks(child)
