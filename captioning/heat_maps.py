"""Pictures of where the decoder looked for each word."""

import math
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from PIL import Image, ImageDraw, ImageFont

from common.images import Picture

TILE = 224
LABEL_HEIGHT = 26
COLUMNS = 5
DARKEST = 0.2


def highlight(image: Image.Image, weights: Float[np.ndarray, " regions"]) -> Image.Image:
    """The picture, dimmed where the attention is low."""
    side = math.isqrt(len(weights))
    brightness = DARKEST + (1 - DARKEST) * weights.reshape(side, side) / weights.max()
    mask = Image.fromarray((255 * brightness).astype(np.uint8)).resize(image.size, Image.Resampling.BICUBIC)
    return Image.composite(image, Image.new("RGB", image.size), mask)


def sheet(
    picture: Picture, words: Sequence[str], attention: Float[np.ndarray, "steps regions"]
) -> Image.Image:
    """The picture, then a labelled heat map for each word."""
    scale = TILE / max(picture.full_size)
    image = picture.image.resize([max(round(scale * side), 1) for side in picture.full_size])
    tiles = [("", image), *((word, highlight(image, w)) for word, w in zip(words, attention, strict=False))]
    width, height = TILE + 4, image.height + LABEL_HEIGHT
    page = Image.new("RGB", (min(len(tiles), COLUMNS) * width, -(-len(tiles) // COLUMNS) * height), "white")
    pen, font = ImageDraw.Draw(page), _font()
    for index, (word, tile) in enumerate(tiles):
        left, top = index % COLUMNS * width, index // COLUMNS * height
        pen.text((left + 2, top + 4), word, "black", font)
        page.paste(tile, (left, top + LABEL_HEIGHT))
    return page


def _font() -> ImageFont.FreeTypeFont:
    import matplotlib  # for its copy of DejaVu, which has accented letters, Greek and Cyrillic

    return ImageFont.truetype(f"{matplotlib.get_data_path()}/fonts/ttf/DejaVuSans.ttf", 16)
