"""`bf16` on a GPU: whole blocks under autocast, with fused attention, compiled."""

import threading
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

# Compiling sets flags for the whole process, which another thread must not meet. On a GPU a call only
# queues kernels, so taking turns costs little.
_ONE_AT_A_TIME = threading.Lock()
# torch counts those of all models together, each halving of a pass included, and would stop compiling at 8.
_MAX_SHAPES = 64


def fuse(block: Callable[..., Any], device: torch.device) -> Callable[..., Any]:
    """Blocks that share their code and shapes are compiled once. What passes between them stays fp32."""

    def in_bf16(*args: Any, **kwargs: Any) -> Any:
        with torch.autocast(device.type, torch.bfloat16):
            return tree_map_only(Tensor, Tensor.float, block(*args, **kwargs))

    compiled = torch.compile(in_bf16, dynamic=False)

    def call(*args: Any, **kwargs: Any) -> Any:
        # Without a C compiler, or on a card that Triton lacks, torch warns and runs the block as it is.
        with _ONE_AT_A_TIME, torch._dynamo.config.patch(suppress_errors=True, recompile_limit=_MAX_SHAPES):
            return compiled(*args, **kwargs)

    return call


def repeated_blocks(network: nn.Module) -> Iterator[nn.Module]:
    """The outermost runs of like modules that hold linear layers: a transformer's blocks."""
    children = list(network.children())
    is_run = isinstance(network, nn.ModuleList | nn.Sequential) and len(set(map(type, children))) == 1
    for child in children:
        if is_run and any(isinstance(module, nn.Linear) for module in child.modules()):
            yield child
        else:
            yield from repeated_blocks(child)
