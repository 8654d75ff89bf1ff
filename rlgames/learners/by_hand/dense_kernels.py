"""The forward and backward passes of dense layers with ReLU, held in one flat array."""

import numpy as np

from rlgames.core.kernels import Record, kernel
from rlgames.learners.by_hand.small_matrices import NO_FLOOR, multiply, multiply_and_clamp

LAYER = np.dtype(
    [
        ("source", np.int64),  # the activation that it reads: 0 is the input, i + 1 is layer i's
        ("inputs", np.int64),
        ("outputs", np.int64),
        ("offset", np.int64),  # of its matrix, which the bias follows
        ("relu", np.bool_),
    ],
    align=True,
)
ZERO = np.float32(0)


@kernel
def unpack(flat: np.ndarray, layer: Record) -> tuple[np.ndarray, np.ndarray]:
    """The layer's matrix, and its bias as a matrix of one row."""
    middle = layer.offset + layer.outputs * layer.inputs
    matrix = flat[layer.offset : middle].reshape(layer.outputs, layer.inputs)
    return matrix, flat[middle : middle + layer.outputs].reshape(1, layer.outputs)


@kernel
def forward(layers: np.ndarray, weights: np.ndarray, inputs: np.ndarray) -> list[np.ndarray]:
    """Run the layers, and return the inputs followed by the activations of each layer."""
    activations = [inputs]
    for layer in layers:
        matrix, bias = unpack(weights, layer)
        source, floor = activations[layer.source], ZERO if layer.relu else NO_FLOOR
        output = np.empty((len(source), layer.outputs), np.float32)
        multiply_and_clamp(source, matrix.T, bias, floor, output)
        activations.append(output)
    return activations


@kernel
def backward(
    layers: np.ndarray,
    weights: np.ndarray,
    activations: list[np.ndarray],
    deltas: list[np.ndarray],
    gradient: np.ndarray,
) -> None:
    """Fill `gradient`. `deltas` has the loss's gradient at each output, and is empty elsewhere."""
    for index in range(len(layers) - 1, -1, -1):
        layer, delta = layers[index], deltas[index + 1]
        matrix, _ = unpack(weights, layer)
        matrix_gradient, bias_gradients = unpack(gradient, layer)
        if layer.relu:
            values, flat_delta = activations[index + 1].ravel(), delta.ravel()
            for entry in range(len(values)):
                flat_delta[entry] = flat_delta[entry] if values[entry] > 0 else ZERO
        bias_gradient, source = bias_gradients[0], activations[layer.source]
        bias_gradient[:] = 0
        for row in delta:
            for unit in range(len(row)):
                bias_gradient[unit] += row[unit]
        multiply(delta.T, source, matrix_gradient)
        if layer.source:
            passed, earlier = np.empty_like(source), deltas[layer.source].ravel()
            multiply(delta, matrix, passed)
            deltas[layer.source], flat_passed = passed, passed.ravel()
            for entry in range(len(earlier)):  # The trunk gets gradients from both streams.
                flat_passed[entry] += earlier[entry]
