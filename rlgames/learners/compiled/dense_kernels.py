"""Forward pass, backward pass and Adam for a dense network held in one flat array."""

import numpy as np

from rlgames.core.kernels import Record, kernel
from rlgames.learners.compiled.small_matrices import NO_FLOOR, multiply, multiply_and_clamp

LAYER = np.dtype(
    [
        ("source", np.int64),  # the activation that it reads: 0 is the input, i + 1 is layer i's
        ("inputs", np.int64),
        ("outputs", np.int64),
        ("offset", np.int64),  # of its matrix; the bias follows, then the norm's gain and shift
        ("layer_norm", np.bool_),
        ("relu", np.bool_),
    ],
    align=True,
)
NORM_EPSILON = np.float32(1e-5)
ZERO = np.float32(0)

# What the backward pass needs of a layer: its output and, under layer norm, its standardised sums
# and the inverse of each sample's standard deviation.
Trace = tuple[np.ndarray, np.ndarray, np.ndarray]


@kernel
def unpack(flat: np.ndarray, layer: Record) -> tuple[np.ndarray, np.ndarray]:
    """The layer's matrix, and its vectors as rows: bias, then gain and shift if it has them."""
    middle = layer.offset + layer.outputs * layer.inputs
    end = middle + layer.outputs * (3 if layer.layer_norm else 1)
    matrix = flat[layer.offset : middle].reshape(layer.outputs, layer.inputs)
    return matrix, flat[middle:end].reshape(-1, layer.outputs)


@kernel
def forward(layers: np.ndarray, weights: np.ndarray, inputs: np.ndarray) -> list[Trace]:
    """Run the layers. The first trace holds the inputs, and trace i + 1 is that of layer i."""
    unused = np.empty((0, 0), np.float32)
    traces = [(inputs, unused, unused)]
    for layer in layers:
        matrix, vectors = unpack(weights, layer)
        source, floor = traces[layer.source][0], ZERO if layer.relu else NO_FLOOR
        output = np.empty((len(source), layer.outputs), np.float32)
        if layer.layer_norm:
            multiply_and_clamp(source, matrix.T, vectors, NO_FLOOR, output)
            traces.append(normalize_and_clamp(output, vectors, floor))
        else:
            multiply_and_clamp(source, matrix.T, vectors, floor, output)
            traces.append((output, unused, unused))
    return traces


@kernel
def normalize_and_clamp(output: np.ndarray, vectors: np.ndarray, floor: np.float32) -> Trace:
    """Apply layer norm in place, and raise any value below `floor` to it."""
    standard, means = np.empty_like(output), row_means(output)
    for sample, row in enumerate(output):
        mean, centred = means[sample], standard[sample]
        for unit in range(len(row)):
            centred[unit] = row[unit] - mean
    spread = np.float32(1) / np.sqrt(row_means(standard * standard) + NORM_EPSILON)
    gain, shift = vectors[1], vectors[2]
    for sample, row in enumerate(output):
        scale, centred = spread[sample], standard[sample]
        for unit in range(len(row)):
            centred[unit] *= scale
        for unit in range(len(row)):
            value = centred[unit] * gain[unit] + shift[unit]
            row[unit] = floor if value < floor else value
    return output, standard, spread.reshape(-1, 1)


@kernel
def row_means(matrix: np.ndarray) -> np.ndarray:
    """The mean of each row. BLAS takes it, since numba may not vectorise a sum of floats."""
    return matrix @ np.full(matrix.shape[1], 1 / matrix.shape[1], np.float32)


@kernel
def backward(
    layers: np.ndarray,
    weights: np.ndarray,
    traces: list[Trace],
    deltas: list[np.ndarray],
    gradient: np.ndarray,
) -> None:
    """Fill `gradient`. `deltas` has the loss's gradient at each output, and is empty elsewhere."""
    for index in range(len(layers) - 1, -1, -1):
        layer, delta = layers[index], deltas[index + 1]
        matrix, vectors = unpack(weights, layer)
        matrix_gradient, vector_gradients = unpack(gradient, layer)
        vector_gradients[:] = 0
        output, standard, spread = traces[index + 1]
        if layer.relu:
            values, flat_delta = output.ravel(), delta.ravel()
            for entry in range(len(values)):
                flat_delta[entry] = flat_delta[entry] if values[entry] > 0 else ZERO
        if layer.layer_norm:
            normalize_backward(delta, standard, spread, vectors, vector_gradients)
        bias_gradient, source = vector_gradients[0], traces[layer.source][0]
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


@kernel
def normalize_backward(
    delta: np.ndarray,
    standard: np.ndarray,
    spread: np.ndarray,
    vectors: np.ndarray,
    vector_gradients: np.ndarray,
) -> None:
    gain, gain_gradient, shift_gradient = vectors[1], vector_gradients[1], vector_gradients[2]
    for sample, row in enumerate(delta):
        values = standard[sample]
        for unit in range(len(row)):
            gain_gradient[unit] += row[unit] * values[unit]
            shift_gradient[unit] += row[unit]
        for unit in range(len(row)):
            row[unit] *= gain[unit]
    means, alongs = row_means(delta), row_means(delta * standard)
    for sample, row in enumerate(delta):
        values, mean, along, scale = (
            standard[sample],
            means[sample],
            alongs[sample],
            spread[sample, 0],
        )
        for unit in range(len(row)):
            row[unit] = (row[unit] - mean - values[unit] * along) * scale


@kernel
def adam_and_soft_update(
    weights: np.ndarray,
    target: np.ndarray,
    gradient: np.ndarray,
    mean: np.ndarray,
    square: np.ndarray,
    step: float,
    adam: tuple[float, float, float, float],
    tau: float,
) -> None:
    learning_rate, beta1, beta2, epsilon = adam
    step_size = np.float32(learning_rate / (1 - beta1**step))
    correction = np.float32((1 - beta2**step) ** -0.5)
    mean_rate, square_rate = np.float32(1 - beta1), np.float32(1 - beta2)
    floor, blend = np.float32(epsilon), np.float32(tau)
    for index in range(len(weights)):
        mean[index] += mean_rate * (gradient[index] - mean[index])
        square[index] += square_rate * (gradient[index] ** 2 - square[index])
        weights[index] -= step_size * mean[index] / (np.sqrt(square[index]) * correction + floor)
    for index in range(len(weights)):
        target[index] += blend * (weights[index] - target[index])
