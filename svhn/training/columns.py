"""What the crop and photo models share in training: the column reader's loss, and changes of colour."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from svhn.decoding import BLANK

# Labels keep this many digits more than the limit, so that the reader learns to see that there are more.
SPARE_DIGITS = 4
_IMPOSSIBLE = 1e3


def ctc_loss(logits: Float[Array, "batch columns 11"], digits: Int[Array, "batch slots"]) -> Float[Array, ""]:
    """A row of blanks means no number. A number with too many digits for the columns is left out."""
    padding = (digits == BLANK).astype(jnp.float32)
    losses = optax.ctc_loss(logits, jnp.zeros(logits.shape[:2]), digits, padding, blank_id=BLANK)
    return jnp.where(losses < _IMPOSSIBLE, losses, 0).mean()


def recolour(
    key: PRNGKeyArray, pictures: Float[Array, "batch height width 3"]
) -> Float[Array, "batch height width 3"]:
    """Mixes the channels, bends the tones, changes the contrast and sometimes gives the negative."""
    mix_key, other_key = jax.random.split(key)
    mix = np.eye(3) + 0.25 * jax.random.normal(mix_key, (len(pictures), 3, 3))
    mix += (1 - mix.sum(axis=1, keepdims=True)) / 3  # grey stays grey
    saturation, bend, contrast, sign = jax.random.uniform(other_key, (4, len(pictures), 1, 1, 1), minval=-1)
    grey = pictures.mean(axis=-1, keepdims=True)
    mixed = sum(pictures[..., channel, None] * mix[:, None, None, channel] for channel in range(3))
    tones = (grey + (mixed - grey) * (0.4 + saturation)) / 255
    tones += 0.7 * bend * tones * (1 - tones)
    return 127.5 + 255 * (tones - 0.5) * jnp.exp(0.45 * contrast) * jnp.where(sign < -0.2, -1, 1)


def degrade(
    key: PRNGKeyArray, crops: Float[Array, "batch height width 3"]
) -> Float[Array, "batch height width 3"]:
    """Blurs or sharpens each crop, and hides a small patch of half of them."""
    batch, height, width, _ = crops.shape
    blur, x, y, hide = jax.random.uniform(key, (4, batch, 1, 1, 1))
    padded = jnp.pad(crops, ((0, 0), (1, 1), (2, 2), (0, 0)), mode="edge")
    around = (padded[:, :-2, 2:-2] + padded[:, 2:, 2:-2] + padded[:, 1:-1, :-4] + padded[:, 1:-1, 4:]) / 4
    crops += (1.2 * blur - 0.5) * (around - crops)
    columns, rows = (np.arange(width) / width)[:, None], (np.arange(height) / height)[:, None, None]
    hidden = (abs(columns - x) < 0.08) & (abs(rows - y) < 0.11) & (hide < 0.5)
    return jnp.where(hidden, crops.mean(axis=(1, 2), keepdims=True), crops)
