"""What the crop and photo models share in training: the column reader's loss, and changes of tone."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from svhn.models.decoding import BLANK

# Labels keep this many digits more than the limit, so that the reader learns to see that there are more.
SPARE_DIGITS = 4
_IMPOSSIBLE = 1e3


def ctc_loss(logits: Float[Array, "batch columns 11"], digits: Int[Array, "batch slots"]) -> Float[Array, ""]:
    """A row of blanks means no number. A number with too many digits for the columns is left out."""
    padding = (digits == BLANK).astype(jnp.float32)
    losses = optax.ctc_loss(logits, jnp.zeros(logits.shape[:2]), digits, padding, blank_id=BLANK)
    return jnp.where(losses < _IMPOSSIBLE, losses, 0).mean()


def retone(
    key: PRNGKeyArray, pictures: Float[Array, "batch height width"]
) -> Float[Array, "batch height width"]:
    """Bends the tones, changes the contrast and sometimes gives the negative."""
    bend, contrast, sign = jax.random.uniform(key, (3, len(pictures), 1, 1), minval=-1)
    tones = pictures / 255 - 0.5
    return 127.5 + 255 * (tones + 0.8 * bend * tones**2) * jnp.exp(0.5 * contrast) * jnp.sign(sign)


def degrade(
    key: PRNGKeyArray, crops: Float[Array, "batch height width"]
) -> Float[Array, "batch height width"]:
    """Blurs or sharpens each crop, and hides a small patch of half of them."""
    batch, height, width = crops.shape
    blur, x, y, hide = jax.random.uniform(key, (4, batch, 1, 1))
    around = jnp.einsum("yh,bhw,xw->byx", _smoothing(height, 0.9), crops, _smoothing(width, 1.4))
    crops += (1.2 * blur - 0.5) * (around - crops)
    columns, rows = np.arange(width) / width, np.arange(height)[:, None] / height
    hidden = (abs(columns - x) < 0.08) & (abs(rows - y) < 0.11) & (hide < 0.5)
    return jnp.where(hidden, crops.mean(axis=(1, 2), keepdims=True), crops)


def _smoothing(size: int, sigma: float) -> Float[np.ndarray, "size size"]:
    weights = np.exp(-0.5 * ((np.arange(size)[:, None] - np.arange(size)) / sigma) ** 2)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
