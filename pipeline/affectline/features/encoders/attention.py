"""An fp32 attention kernel for one core of an AMD processor with AVX-512, which torch's leaves unused.

Queries go through in panels, laid side by side in the registers. Scores and results then come from one small
matrix product, and the softmax runs down the columns with no sum across a register.
"""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic
from torch import Tensor

# A tile of results fills 24 of AVX-512's 32 registers, of 16 floats each.
LANES = 16
PANEL_QUERIES = 3 * LANES
TILE_ROWS = 8
# 2 ** x for x in -0.5..0.5, as its Taylor series. The highest power is first.
_POWER_SERIES = tuple(np.log(2) ** power / np.prod(np.arange(1, power + 1)) for power in range(7, -1, -1))
_LOWEST_EXPONENT = -100


def attend(query: Tensor, key: Tensor, value: Tensor, *args: Any, **options: Any) -> Tensor:
    """Computes `scaled_dot_product_attention`, and leaves masks, short inputs and other shapes to torch."""
    scale = options.get("scale")
    others = [*args, *(setting for name, setting in options.items() if name != "scale")]
    if not (
        query.ndim == 4
        and query.shape == key.shape == value.shape
        and query.dtype == key.dtype == value.dtype == torch.float32
        and query.shape[2] >= PANEL_QUERIES
        and query.shape[3] % TILE_ROWS == 0
        and not any(isinstance(setting, Tensor) or setting for setting in others)
    ):
        return F.scaled_dot_product_attention(query, key, value, *args, **options)
    batch, heads, tokens, width = query.shape
    result = torch.empty(batch, tokens, heads, width)
    gain = np.float32((width**-0.5 if scale is None else scale) / np.log(2))
    queries, keys, values = (part.contiguous().numpy() for part in (query, key, value))
    _attend(queries, keys, values, gain, result.numpy())
    # Callers count on the result lying in memory as the queries do.
    return result.transpose(1, 2).contiguous() if query.is_contiguous() else result.transpose(1, 2)


@intrinsic
def _multiply_tile(typing: Any, left: Any, row_step: Any, depth_step: Any, panel: Any, tile: Any) -> Any:
    """Sets tile[row] to the sum of left[row * row_step + at * depth_step] * panel[at] over all `at`.

    Written as LLVM's instructions, because no loop in numba keeps a whole tile in the registers.
    """

    def build(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        left, panel, tile = (
            context.make_array(signature.args[at])(context, builder, arguments[at]) for at in (0, 3, 4)
        )
        row_step, depth_step = arguments[1:3]
        index = row_step.type
        zeros, first_lane = (ir.VectorType(kind, LANES)(None) for kind in (ir.FloatType(), ir.IntType(32)))

        def registers(array: Any, row: Any) -> list[Any]:
            start = builder.gep(array.data, [builder.mul(row, index(PANEL_QUERIES))])
            first = builder.bitcast(start, zeros.type.as_pointer())
            return [builder.gep(first, [index(at)]) for at in range(PANEL_QUERIES // LANES)]

        sums = [
            [cgutils.alloca_once_value(builder, zeros) for _ in range(PANEL_QUERIES // LANES)]
            for _ in range(TILE_ROWS)
        ]
        with cgutils.for_range(builder, builder.extract_value(panel.shape, 0)) as loop:
            rights = [builder.load(place, align=4) for place in registers(panel, loop.index)]
            column = builder.gep(left.data, [builder.mul(loop.index, depth_step)])
            for row, totals in enumerate(sums):
                factor = builder.load(builder.gep(column, [builder.mul(row_step, index(row))]))
                spread = builder.shuffle_vector(
                    builder.insert_element(zeros, factor, index(0)), zeros, first_lane
                )
                for total, right in zip(totals, rights, strict=True):
                    term = builder.fmul(spread, right, flags=["contract"])
                    builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
        for row, totals in enumerate(sums):
            for total, place in zip(totals, registers(tile, index(row)), strict=True):
                builder.store(builder.load(total), place, align=4)

    return types.void(left, types.intp, types.intp, panel, tile), build


@intrinsic
def _two_to_the(typing: Any, exponent: Any) -> Any:
    """Returns 2 to the power of a whole number, by writing the float's bits."""

    def build(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> Any:
        biased = builder.add(arguments[0], ir.IntType(32)(127))
        return builder.bitcast(builder.shl(biased, ir.IntType(32)(23)), ir.FloatType())

    return types.float32(types.int32), build


@njit(fastmath={"contract"}, error_model="numpy")
def _exponentiate(scores: np.ndarray, totals: np.ndarray) -> None:
    """Replaces scores [T, panel] by 2 ** (score - its column's highest), and sums each column."""
    peaks = scores[0].copy()
    for key in range(len(scores)):
        for query in range(len(peaks)):
            peaks[query] = max(peaks[query], scores[key, query])
    totals[:] = 0
    for key in range(len(scores)):
        for query in range(len(peaks)):
            exponent = scores[key, query] - peaks[query]
            # Not `max`: a NaN must come through, for the run to report it.
            exponent = np.float32(_LOWEST_EXPONENT) if exponent < _LOWEST_EXPONENT else exponent
            whole, series = np.rint(exponent), np.float32(0)
            for coefficient in _POWER_SERIES:
                series = series * (exponent - whole) + np.float32(coefficient)
            scores[key, query] = weight = series * _two_to_the(np.int32(whole))
            totals[query] += weight


@njit(nogil=True, cache=True, error_model="numpy")
def _attend(
    query: np.ndarray, key: np.ndarray, value: np.ndarray, gain: np.float32, result: np.ndarray
) -> None:
    """Writes the attention of query, key and value [B, H, T, D] to `result` [B, T, H, D]."""
    batch, heads, tokens, width = query.shape
    panel, sums = np.zeros((width, PANEL_QUERIES), np.float32), np.empty((width, PANEL_QUERIES), np.float32)
    scores, totals = np.empty((tokens, PANEL_QUERIES), np.float32), np.empty(PANEL_QUERIES, np.float32)
    for sample, head in np.ndindex(batch, heads):
        for start in range(0, tokens, PANEL_QUERIES):
            queries = query[sample, head, start : start + PANEL_QUERIES]
            for at in range(len(queries)):
                for channel in range(width):
                    panel[channel, at] = queries[at, channel] * gain
            for row in range(0, tokens, TILE_ROWS):
                # The last tile overlaps the one before it.
                first = min(row, tokens - TILE_ROWS)
                _multiply_tile(key[sample, head, first], width, 1, panel, scores[first])
            _exponentiate(scores, totals)
            for channel in range(0, width, TILE_ROWS):
                _multiply_tile(value[sample, head, 0, channel:], 1, width, scores, sums[channel])
            for at in range(len(queries)):
                target, share = result[sample, start + at, head], np.float32(1) / totals[at]
                for channel in range(width):
                    target[channel] = sums[channel, at] * share
