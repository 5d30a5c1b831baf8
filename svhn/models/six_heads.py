"""The report's network: four convolutions, then a head for the length and one for each digit."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Real

from common.nn.compute import PLAIN, Compute
from common.nn.layers import Conv, Dropout, max_pool
from svhn.models.decoding import BLANK

_XAVIER = nn.initializers.xavier_uniform()
_ALPHA, _REACH = 0.001 / 9, 5

Maps = Float[Array, "*positions channels"]


@jax.custom_vjp
def local_response_norm(x: Maps) -> Maps:
    """TensorFlow's, over 11 channels with bias 1, alpha 0.001/9 and beta 0.75."""
    return _norm_forward(x)[0]


def _window_sum(x: Maps) -> Maps:
    channel = np.arange(x.shape[-1])
    return x @ (_ALPHA * (abs(channel[:, None] - channel) <= _REACH)).astype(x.dtype)


def _norm_forward(x: Maps) -> tuple[Maps, tuple[Maps, ...]]:
    root = jax.lax.rsqrt(1 + _window_sum(x * x))
    scale = root * jnp.sqrt(root)
    return x * scale, (x, root, scale)


def _norm_backward(saved: tuple[Maps, ...], gradient: Maps) -> tuple[Maps]:
    """The automatic gradient makes more passes over the maps, which is where this network's time goes."""
    x, root, scale = saved
    return (gradient * scale - 1.5 * x * _window_sum(gradient * x * scale * root * root),)


local_response_norm.defvjp(_norm_forward, _norm_backward)


class PooledConv(nn.Module):
    """A 3x3 convolution of a grey picture and a 2x2 pool, without the full-size maps in between."""

    features: int
    compute: Compute = PLAIN

    @nn.compact
    def __call__(self, x: Float[Array, "batch height width"]) -> Float[Array, "batch rows columns features"]:
        kernel = self.param("kernel", _XAVIER, (3, 3, 1, self.features))[:, :, 0]
        bias = self.param("bias", nn.initializers.zeros, (self.features,))
        rows, columns = ((side - 2) // 2 for side in x.shape[1:])
        # Each pooled output depends on a 4x4 patch, in which the kernel has four places.
        taps = [x[:, i::2, j::2][:, :rows, :columns] for i, j in np.ndindex(4, 4)]
        patches = jnp.stack(taps, axis=-1).reshape(-1, 16).astype(self.compute.dtype)
        placed = [jnp.pad(kernel, ((i, 1 - i), (j, 1 - j), (0, 0))) for i, j in np.ndindex(2, 2)]
        outputs = [patches @ each.reshape(16, -1).astype(self.compute.dtype) for each in placed]
        largest = functools.reduce(lambda a, b: jnp.where(a >= b, a, b), outputs)
        return (largest + bias.astype(self.compute.dtype)).reshape(-1, rows, columns, self.features)


class SixHeads(nn.Module):
    """`variant` is the row of the report's accuracy table: "original", "second" or "best"."""

    slots: int = 5
    variant: str = "best"
    dropout: float = 0.0625
    compute: Compute = PLAIN

    @nn.compact
    def __call__(
        self, crops: Real[Array, "batch height width"], train: bool = False
    ) -> tuple[Float[Array, "batch lengths"], Float[Array, "batch slots 11"]]:
        dense = functools.partial(nn.Dense, kernel_init=_XAVIER, dtype=self.compute.dtype)
        drop = functools.partial(Dropout(self.dropout), train=train)
        drop_inside = drop if self.variant == "best" else lambda x: x

        # The training crops' mean and deviation travel with the weights.
        mean, deviation = self.variable("pixels", "moments", lambda: jnp.array([0.0, 1.0])).value
        x = PooledConv(16, self.compute, name="conv1")((crops - mean) / deviation)
        grid = x.shape[:3]
        # Pooling before the ReLU gives the same result. Work on single pixels is quickest in a flat list.
        x = drop_inside(local_response_norm(nn.relu(x.reshape(-1, 16))))
        x = local_response_norm(nn.relu(dense(32, name="conv2")(x)))
        x = drop_inside(max_pool(x.reshape(*grid, 32)))
        x = Conv(64, 5, padding="VALID", kernel_init=_XAVIER, compute=self.compute, name="conv3")(x)
        x = local_response_norm(nn.relu(max_pool(x))).reshape(x.shape[0], -1)
        if self.variant != "original":
            # A 4x4 convolution of 4x4 maps is a dense layer, but Xavier counts each output 16 times.
            start = nn.initializers.variance_scaling((1024 + 128) / (1024 + 2048), "fan_avg", "uniform")
            x = local_response_norm(nn.relu(dense(128, kernel_init=start, name="conv4")(drop_inside(x))))
        features = drop(x)

        def head(name: str, classes: int) -> Float[Array, "batch classes"]:
            x = features
            if self.variant != "original":
                x = drop_inside(nn.relu(dense(16, name=f"{name}_hidden")(x)))
            return dense(classes, name=name)(x).astype(jnp.float32)

        digits = [head(f"digit{slot + 1}", BLANK + 1) for slot in range(self.slots)]
        return head("length", self.slots + 2), jnp.stack(digits, axis=1)
