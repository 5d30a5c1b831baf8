"""Convolution arranged for XLA's CPU backend, which is quick at matrix products and slow at most else.

XLA's own gradients use dilated and transposed convolutions, which miss its fast kernels. Here every
heavy step, forwards and backwards, is a matrix product or a plain convolution.
"""

from functools import partial, reduce

import jax
import jax.numpy as jnp
import numpy as np
from einops import rearrange
from jaxtyping import Array, Float

Maps = Float[Array, "batch _rows _columns _channels"]  # an axis with a leading _ may differ within a call
Kernel = Float[Array, "_rows _columns _inputs _outputs"]
Padding = tuple[tuple[int, int], ...]  # (before, after) for rows, then for columns

# With fewer input channels than this, a pixel does not fill a vector register.
THIN = 8
# Up to this many columns, copying out the patches and multiplying beats XLA's convolution.
NARROW = 48
# Winograd's method evaluates polynomials at these points and infinity. They round less than 0, ±1, ±2.
POINTS = (0.0, 0.625, -0.625, 1.5, -1.5)
TILE = len(POINTS) + 1


@partial(jax.jit, static_argnums=(2, 3, 4), inline=True)
def convolve(x: Maps, kernel: Kernel, stride: int, padding: Padding, kernels: str) -> Maps:
    """`lax.conv_general_dilated`, up to rounding. The `cpu` kernels have no forward mode."""
    size, _, inputs, _ = kernel.shape
    if any(length + sum(sides) < size for length, sides in zip(x.shape[1:3], padding, strict=True)):
        raise ValueError(f"A {size}x{size} kernel does not fit maps of shape {x.shape}, padded by {padding}.")
    if kernels == "xla":
        return _xla(x, kernel, stride, padding)
    if size == 1:
        return _dot(_pad(x, dict(enumerate(padding, 1)))[:, ::stride, ::stride], kernel[0, 0]).astype(x.dtype)
    # Only plain products gain from bfloat16 on a CPU, and Winograd's method would amplify its rounding.
    wide_x, wide_kernel = x.astype(jnp.float32), kernel.astype(jnp.float32)
    # Transforming the kernel must not cost more than it saves. The batch size is left out of the choice,
    # so that a picture takes the same path alone and in company.
    worthwhile = THIN <= inputs <= 8 * x.shape[1] * x.shape[2]
    if stride == 1 and size in (3, 5) and worthwhile:
        return _winograd(wide_x, wide_kernel, size, padding).astype(x.dtype)
    return _direct(wide_x, wide_kernel, stride, padding).astype(x.dtype)


def _xla(x: Maps, kernel: Kernel, stride: int, padding: Padding) -> Maps:
    return jax.lax.conv_general_dilated(
        x, kernel, (stride, stride), padding, dimension_numbers=("NHWC", "HWIO", "NHWC")
    )


def _dot(
    x: Float[Array, "*batch inputs"], matrix: Float[Array, "inputs outputs"]
) -> Float[Array, "*batch outputs"]:
    product = jnp.matmul(x.reshape(-1, len(matrix)), matrix, preferred_element_type=jnp.float32)
    return product.reshape(*x.shape[:-1], -1)


def _pad(x: Array, sides: dict[int, tuple[int, int]]) -> Array:
    """Pads the given axes with zeros. Negative amounts crop."""
    return jax.lax.pad(x, jnp.zeros((), x.dtype), [(*sides.get(axis, (0, 0)), 0) for axis in range(x.ndim)])


def _taps(x: Array, axis: int, size: int, stride: int) -> list[Array]:
    """For each place in a window that slides along `axis`, the elements that pass under it."""
    span = (x.shape[axis] - size) // stride * stride + 1
    return [jax.lax.slice_in_dim(x, start, start + span, stride, axis) for start in range(size)]


def _patches(x: Maps, size: int, stride: int, padding: Padding) -> Maps:
    """Each window's pixels, side by side along the channels."""
    x = _pad(x, dict(enumerate(padding, 1)))
    taps = [tap for rows in _taps(x, 1, size, stride) for tap in _taps(rows, 2, size, stride)]
    return jnp.concatenate(taps, axis=-1)


def _reverse(kernel: Kernel) -> Kernel:
    """The kernel that carries gradients from outputs back to inputs."""
    return kernel[::-1, ::-1].swapaxes(2, 3)


@partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def _direct(x: Maps, kernel: Kernel, stride: int, padding: Padding) -> Maps:
    """Any convolution, product by product."""
    size, _, inputs, outputs = kernel.shape
    if size * inputs < 2 * THIN or x.shape[2] <= NARROW:
        return _dot(_patches(x, size, stride, padding), kernel.reshape(-1, outputs))
    return _xla(x, kernel, stride, padding)


def _direct_forward(x: Maps, kernel: Kernel, stride: int, padding: Padding) -> tuple[Maps, tuple[Array, ...]]:
    return _direct(x, kernel, stride, padding), (x, kernel)


def _direct_backward(
    stride: int, padding: Padding, saved: tuple[Array, ...], gradient: Maps
) -> tuple[Maps, Kernel]:
    x, kernel = saved
    patches = _patches(x, len(kernel), stride, padding)
    product = gradient.reshape(-1, gradient.shape[-1]).T @ patches.reshape(-1, patches.shape[-1])
    # Left to itself, XLA would swap the operands to save this transpose, and run the product more slowly.
    kernel_gradient = jax.lax.optimization_barrier(product).T.reshape(kernel.shape)
    if stride > 2:
        (x_gradient,) = jax.linear_transpose(lambda x: _xla(x, kernel, stride, padding), x)(gradient)
        return x_gradient, kernel_gradient

    def phase(*offsets: int) -> Maps:
        """The gradient of x[:, row::stride, column::stride], which only some of the kernel's taps touch."""
        (row_shift, row), (column_shift, column) = (
            divmod(offset + before, stride) for offset, (before, _) in zip(offsets, padding, strict=True)
        )
        part = _reverse(kernel[row::stride, column::stride])
        sides = tuple(
            (part.shape[axis] - 1 - shift, -(-x.shape[axis + 1] // stride) - gradient.shape[axis + 1] + shift)
            for axis, shift in enumerate((row_shift, column_shift))
        )
        return _xla(gradient, part, 1, sides)

    phases = jnp.stack([jnp.concatenate([phase(i, j) for j in range(stride)], -1) for i in range(stride)], 2)
    x_gradient = rearrange(phases, "batch r i c (j inputs) -> batch (r i) (c j) inputs", j=stride)
    return x_gradient[:, : x.shape[1], : x.shape[2]], kernel_gradient


_direct.defvjp(_direct_forward, _direct_backward)


@partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def _winograd(x: Maps, kernel: Kernel, size: int, padding: Padding) -> Maps:
    """Winograd's minimal filtering (Lavin and Gray, 2016) on 6x6 tiles: a quarter of a 3x3's products."""
    return _winograd_forward(x, kernel, size, padding)[0]


def _winograd_forward(x: Maps, kernel: Kernel, size: int, padding: Padding) -> tuple[Maps, tuple[Array, ...]]:
    step = TILE - size + 1
    rows, columns = (n + sum(sides) - size + 1 for n, sides in zip(x.shape[1:3], padding, strict=True))
    tiles = _transform_tiles(x, _interpolation(), step, padding)
    weights = _mix(_evaluation(size), kernel)
    y = _mix(_evaluation(step).T, tiles @ weights)
    y = rearrange(y, "i j (batch r c) n -> batch (r i) (c j) n", batch=len(x), r=-(-rows // step))
    return y[:, :rows, :columns], (weights, tiles)


def _winograd_backward(
    size: int, padding: Padding, saved: tuple[Array, ...], gradient: Maps
) -> tuple[Maps, Kernel]:
    """The forward pass's steps, transposed."""
    weights, tiles = saved
    step, (batch, rows, columns, _) = TILE - size + 1, gradient.shape
    products = _transform_tiles(gradient, _evaluation(step), step, ((0, 0), (0, 0)))
    x = _mix(_interpolation().T, products @ weights.mT)
    x = rearrange(x, "i j (batch r c) n -> i j batch r c n", batch=batch, r=-(-rows // step))
    x = rearrange(
        _overlap_add(_overlap_add(x, 0, 3, step), 1, 4, step), "i j batch r c n -> batch (r i) (c j) n"
    )
    (top, bottom), (left, right) = padding
    x = x[:, top : rows + size - 1 - bottom, left : columns + size - 1 - right]
    return x, _mix(_evaluation(size).T, tiles.mT @ products)


def _overlap_add(tiles: Array, within: int, across: int, step: int) -> Array:
    """Along one direction, adds the part of each tile that lies past `step` to the tiles that follow."""
    parts = jnp.split(tiles, list(range(step, TILE, step)), within)
    shifted = (
        _pad(part, {within: (0, step - part.shape[within]), across: (n, len(parts) - 1 - n)})
        for n, part in enumerate(parts)
    )
    return reduce(jnp.add, shifted)


_winograd.defvjp(_winograd_forward, _winograd_backward)


def _evaluation(terms: int) -> Float[np.ndarray, "points terms"]:
    """Takes a polynomial's coefficients to its values at the points."""
    return np.vstack([np.vander(POINTS, terms, increasing=True), np.eye(terms)[-1]])


def _interpolation() -> Float[np.ndarray, "points points"]:
    """Takes values at the points back to coefficients. Transposed, since layers correlate."""
    return np.linalg.inv(_evaluation(TILE)).T


def _transform_tiles(
    x: Maps, matrix: Float[np.ndarray, "6 size"], step: int, padding: Padding
) -> Float[Array, "6 6 tiles channels"]:
    """Applies `matrix` to the rows and to the columns of tiles that start `step` pixels apart."""
    for done, (axis, (before, after)) in enumerate(zip((1, 3), padding, strict=True)):
        # The extra padding completes the last tile. It also keeps XLA from merging the two passes.
        taps = _taps(_pad(x, {axis: (before, after + step - 1)}), axis, matrix.shape[1], step)
        factors = np.expand_dims(matrix.T.astype(np.float32), (*range(1, done + 1), *range(-4, 0)))
        x = reduce(jnp.add, (jnp.expand_dims(tap, done) * factors[n] for n, tap in enumerate(taps)))
    return x.reshape(TILE, TILE, -1, x.shape[-1])


def _mix(matrix: Float[np.ndarray, "new old"], x: Float[Array, "old old a b"]) -> Float[Array, "new new a b"]:
    """Applies `matrix` along both of the first two axes."""
    product = jnp.asarray(np.kron(matrix, matrix), x.dtype) @ x.reshape(len(x) ** 2, -1)
    return product.reshape(len(matrix), len(matrix), *x.shape[2:])
