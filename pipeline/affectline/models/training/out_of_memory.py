"""Making a pass in smaller parts when memory runs out."""

from collections.abc import Callable
from typing import TypeVar

import torch

from affectline.errors import is_out_of_memory

_Result = TypeVar("_Result")


def halving_on_out_of_memory(work: Callable[[slice], _Result], stop: int, start: int = 0) -> list[_Result]:
    """Returns the result of `work` on all these rows or, if memory runs out, on each part of them."""
    try:
        return [work(slice(start, stop))]
    except (RuntimeError, MemoryError) as error:
        if stop - start <= 1 or not is_out_of_memory(error):
            raise
    torch.cuda.empty_cache()
    middle = (start + stop) // 2
    return halving_on_out_of_memory(work, middle, start) + halving_on_out_of_memory(work, stop, middle)
