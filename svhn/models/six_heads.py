"""The report's network: four convolutions, then a head for the length and one for each digit."""

import functools

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import DTypeLike
from jaxtyping import Array, Float, UInt8

from common.layers import Conv, max_pool
from svhn.decoding import BLANK
from svhn.models.blocks import Dropout

_XAVIER = nn.initializers.xavier_uniform()


def local_response_norm(x: Float[Array, "... channels"]) -> Float[Array, "... channels"]:
    """TensorFlow's, over 11 channels with bias 1, alpha 0.001/9 and beta 0.75."""
    channel = np.arange(x.shape[-1])
    window = (abs(channel[:, None] - channel) <= 5) * (0.001 / 9)
    root = jax.lax.rsqrt(1 + jnp.square(x) @ window.astype(x.dtype))
    return x * root * jnp.sqrt(root)


class SixHeads(nn.Module):
    """`variant` is the row of the report's accuracy table: "original", "second" or "best"."""

    slots: int = 5
    variant: str = "best"
    dropout: float = 0.0625
    dtype: DTypeLike = jnp.float32

    @nn.compact
    def __call__(
        self, crops: UInt8[Array, "batch height width"], train: bool = False
    ) -> tuple[Float[Array, "batch slots+2"], Float[Array, "batch slots 11"]]:
        conv = functools.partial(Conv, padding="VALID", kernel_init=_XAVIER, dtype=self.dtype)
        dense = functools.partial(nn.Dense, kernel_init=_XAVIER, dtype=self.dtype)
        drop = Dropout(self.dropout, train)
        drop_inside = drop if self.variant == "best" else lambda x: x

        # The training crops' mean and deviation travel with the weights.
        mean, deviation = self.variable("pixels", "moments", lambda: jnp.array([0.0, 1.0])).value
        x = conv(16, 3, name="conv1")((crops[..., None] - mean) / deviation)
        self.sow("intermediates", "first_layer", x)
        # Pooling before the ReLU gives the same result for a quarter of the work.
        x = drop_inside(local_response_norm(nn.relu(max_pool(x))))
        x = drop_inside(max_pool(local_response_norm(nn.relu(conv(32, 1, name="conv2")(x)))))
        x = local_response_norm(nn.relu(max_pool(conv(64, 5, name="conv3")(x))))
        if self.variant != "original":
            x = local_response_norm(nn.relu(conv(128, 4, name="conv4")(drop_inside(x))))
        features = drop(x.reshape(len(x), -1))

        def head(name: str, classes: int) -> Float[Array, "batch classes"]:
            x = features
            if self.variant != "original":
                x = drop_inside(nn.relu(dense(16, name=f"{name}_hidden")(x)))
            return dense(classes, name=name)(x).astype(jnp.float32)

        digits = [head(f"digit{slot + 1}", BLANK + 1) for slot in range(self.slots)]
        return head("length", self.slots + 2), jnp.stack(digits, axis=1)
