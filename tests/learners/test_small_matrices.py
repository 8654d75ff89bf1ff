import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from rlgames.learners.by_hand.small_matrices import NO_FLOOR, multiply, multiply_and_clamp

sizes = st.integers(1, 50)


@given(sizes, sizes, sizes)
@example(4, 1, 16)
@example(5, 100, 100)
def test_products_equal_numpys_and_write_only_their_own_entries(rows, inner, columns):
    random = np.random.default_rng(0)
    left, right, bias = (
        random.standard_normal(shape, np.float32)
        for shape in ((rows, inner), (inner, columns), (1, columns))
    )
    memory = np.full(rows * columns + 64, 7, np.float32)
    out = memory[32:-32].reshape(rows, columns)
    multiply(np.asfortranarray(left), right, out)
    assert np.allclose(out, left @ right, atol=1e-4)
    multiply_and_clamp(left, np.asfortranarray(right), bias, np.float32(0), out)
    assert np.allclose(out, np.maximum(left @ right + bias, 0), atol=1e-4)
    assert {*memory[:32], *memory[-32:]} == {7}


def test_clamping_does_not_hide_divergence():
    left, out = np.full((4, 2), np.nan, np.float32), np.zeros((4, 16), np.float32)
    right = np.ones((2, 16), np.float32, order="F")
    for floor in (np.float32(0), NO_FLOOR):
        multiply_and_clamp(left, right, np.zeros((1, 16), np.float32), floor, out)
        assert np.isnan(out).all()
