"""A matrix product for sizes at which BLAS spends a third of its time on rearranging its inputs."""

import numpy as np

from rlgames.core.kernels import kernel
from rlgames.learners.by_hand.simd import WIDTH, load, multiply_add, store

TILE_ROWS = 4
LARGEST_TILED = 8192  # A larger right matrix leaves the nearest cache, and then BLAS is faster.
NO_FLOOR = np.float32(-np.inf)


@kernel
def multiply(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    multiply_and_clamp(left, right, np.zeros((1, out.shape[1]), np.float32), NO_FLOOR, out)


@kernel
def multiply_and_clamp(
    left: np.ndarray, right: np.ndarray, bias: np.ndarray, floor: np.float32, out: np.ndarray
) -> None:
    """`out[:] = maximum(left @ right + bias[0], floor)`"""
    rows, columns = out.shape
    if rows >= TILE_ROWS and columns >= WIDTH and right.size <= LARGEST_TILED:
        _by_tiles(left, _by_rows(right), bias, floor, out)
        return
    np.dot(left, right, out)
    for row in range(rows):
        for column in range(columns):
            total = out[row, column] + bias[0, column]
            out[row, column] = floor if total < floor else total


@kernel
def _by_tiles(
    left: np.ndarray, right: np.ndarray, bias: np.ndarray, floor: np.float32, out: np.ndarray
) -> None:
    """A tile that would pass an edge moves back, and computes some entries a second time."""
    rows, columns = out.shape
    for top in range(0, rows, TILE_ROWS):
        row = min(top, rows - TILE_ROWS)
        upper, second, third, lower = left[row], left[row + 1], left[row + 2], left[row + 3]
        for side in range(0, columns, WIDTH):
            column = min(side, columns - WIDTH)
            upper_sum = second_sum = third_sum = lower_sum = load(bias, 0, column)
            for inner in range(len(right)):
                vector = load(right, inner, column)
                upper_sum = multiply_add(upper[inner], vector, upper_sum)
                second_sum = multiply_add(second[inner], vector, second_sum)
                third_sum = multiply_add(third[inner], vector, third_sum)
                lower_sum = multiply_add(lower[inner], vector, lower_sum)
            store(out, row, column, upper_sum, floor)
            store(out, row + 1, column, second_sum, floor)
            store(out, row + 2, column, third_sum, floor)
            store(out, row + 3, column, lower_sum, floor)


@kernel
def _by_rows(matrix: np.ndarray) -> np.ndarray:
    """Does what `np.ascontiguousarray` does, but several times faster for a transposed matrix."""
    if matrix.flags.c_contiguous:
        return np.ascontiguousarray(matrix)
    copy = np.empty(matrix.shape, np.float32)
    for row in range(np.uint64(matrix.shape[0])):
        for column in range(np.uint64(matrix.shape[1])):
            copy[row, column] = matrix[row, column]
    return copy
