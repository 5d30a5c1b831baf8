"""Pictures of where the decoder looked for each word."""

import math
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from PIL import Image, ImageDraw, ImageFont

from common.data.images import Picture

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


def tiles(picture: Picture, attention: Float[np.ndarray, "words regions"]) -> list[Image.Image]:
    """A heat map for each word, in the picture's own proportions."""
    image = _restored(picture)
    return [highlight(image, weights) for weights in attention]


def sheet(
    picture: Picture, words: Sequence[str], attention: Float[np.ndarray, "words regions"]
) -> Image.Image:
    """The picture, then a labelled heat map for each word."""
    image = _restored(picture)
    labelled = [("", image), *zip(words, tiles(picture, attention), strict=True)]
    width, height = TILE + 4, image.height + LABEL_HEIGHT
    page = Image.new(
        "RGB", (min(len(labelled), COLUMNS) * width, -(-len(labelled) // COLUMNS) * height), "white"
    )
    pen, font = ImageDraw.Draw(page), _font()
    for index, (word, tile) in enumerate(labelled):
        left, top = index % COLUMNS * width, index // COLUMNS * height
        pen.text((left + 2, top + 4), word, "black", font)
        page.paste(tile, (left, top + LABEL_HEIGHT))
    return page


def _restored(picture: Picture) -> Image.Image:
    scale = TILE / max(picture.full_size)
    return picture.image.resize([max(round(scale * side), 1) for side in picture.full_size])


def _font() -> ImageFont.FreeTypeFont:
    import matplotlib  # for its copy of DejaVu, which has accented letters, Greek and Cyrillic

    return ImageFont.truetype(f"{matplotlib.get_data_path()}/fonts/ttf/DejaVuSans.ttf", 16)
