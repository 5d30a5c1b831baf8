"""Walls and clutter: whatever a photo shows apart from a number."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageChops, ImageDraw, ImageFilter, ImageOps

from svhn.data.synthetic import glyphs

Colour = tuple[int, ...]


def random_colour(rng: np.random.Generator, brightness: float | None = None) -> Colour:
    """Mostly muted, as outdoor colours are."""
    grey = rng.uniform(0, 255) if brightness is None else brightness
    return tuple((grey + rng.normal(0, rng.choice([5, 15, 45]), 3)).clip(0, 255).astype(int).tolist())


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return low * (high / low) ** rng.random()


def mottle(rng: np.random.Generator, picture: Image.Image, strength: float) -> Image.Image:
    """Adds uneven light and surface texture."""
    for grain in (log_uniform(rng, 30, 200), log_uniform(rng, 2, 16)):
        rows, columns = (int(side / grain / rng.uniform(1, 2)) + 2 for side in picture.size[::-1])
        noise = rng.normal(128, rng.uniform(0, strength), (rows, columns)).clip(0, 255).astype(np.uint8)
        layer = Image.fromarray(noise).resize(picture.size, Image.Resampling.BILINEAR)
        picture = ImageChops.add(picture, layer.convert("RGB"), offset=-128)
    return picture


def wall(rng: np.random.Generator, size: tuple[int, int], colour: Colour) -> Image.Image:
    """Plain, or boards, bricks, tiles or railings."""
    picture = Image.new("RGB", size, colour)
    if rng.random() < 0.5:
        return picture
    draw = ImageDraw.Draw(picture)
    joint = random_colour(rng, np.mean(colour) + rng.normal(0, 40))
    row, brick = (int(log_uniform(rng, 10, 120)) for _ in range(2))
    pen, stagger = int(rng.integers(1, 2 + min(row, brick) // 5)), rng.choice([0, brick // 2])
    across, down = rng.random(2) < 0.7
    for course, y in enumerate(range(-int(rng.integers(row)), size[1], row)):
        if across:
            draw.line((0, y, size[0], y), joint, pen)
        for x in range(course % 2 * stagger * across, size[0] * down, brick):
            draw.line((x, y, x, y + row), joint, pen)
    return picture


def add_clutter(
    rng: np.random.Generator, picture: Image.Image, count: int, textures: Sequence[Image.Image] = ()
) -> None:
    """Scatters shapes and words, the large ones first. Some shapes are cut from `textures`."""
    for side in sorted((log_uniform(rng, 8, 0.8 * max(picture.size)) for _ in range(count)), reverse=True):
        aspect = log_uniform(rng, 0.55, 1.8)
        size = (int(side * aspect) + 2, int(side / aspect) + 2)
        mask = _word(rng, side) if rng.random() < 0.12 else _shape(rng, size)
        if rng.random() < 0.4:
            mask = mask.rotate(rng.normal(0, 30), Image.Resampling.BILINEAR, expand=True)
        fill: Image.Image | Colour = random_colour(rng)
        if textures and rng.random() < 0.5:
            fill = ImageOps.fit(
                textures[int(rng.integers(len(textures)))], mask.size, Image.Resampling.BILINEAR
            )
        elif rng.random() < 0.3:
            fill = mottle(rng, wall(rng, mask.size, random_colour(rng)), 40)
        x, y = (int(rng.integers(picture.size[axis]) - mask.size[axis] // 2) for axis in (0, 1))
        picture.paste(fill, (x, y), mask)


def scenery(
    rng: np.random.Generator, size: tuple[int, int], textures: Sequence[Image.Image] = ()
) -> Image.Image:
    """A busy picture with no number in it."""
    picture = wall(rng, size, random_colour(rng))
    add_clutter(rng, picture, int(size[0] * size[1] / log_uniform(rng, 400, 2500)), textures)
    return mottle(rng, picture, 22).filter(ImageFilter.GaussianBlur(rng.uniform(0.3, 1.2)))


def _word(rng: np.random.Generator, side: float) -> Image.Image:
    word = glyphs.random_word(rng)
    scale = (12 + side / 3) / word.height
    return word.resize((int(word.width * scale) + 1, int(word.height * scale)), Image.Resampling.BILINEAR)


def _shape(rng: np.random.Generator, size: tuple[int, int]) -> Image.Image:
    mask = Image.new("L", size)
    draw = ImageDraw.Draw(mask)
    whole = (0, 0, size[0] - 1, size[1] - 1)
    pen = int(rng.integers(1, 2 + min(size) // 8))
    match rng.integers(8):
        case 0:
            draw.ellipse(whole, 255)
        case 1:
            draw.rounded_rectangle(whole, int(rng.integers(min(size) // 3 + 1)), 255)
        case 2:
            draw.polygon((rng.random((rng.integers(3, 7), 2)) * size).ravel().tolist(), 255)
        case 3:  # a window
            for x in np.linspace(pen / 2, size[0] - pen / 2, rng.integers(2, 5)):
                draw.line((x, 0, x, size[1]), 255, pen)
            for y in np.linspace(pen / 2, size[1] - pen / 2, rng.integers(2, 5)):
                draw.line((0, y, size[0], y), 255, pen)
        case 4:  # a branch or a wire
            path = np.cumsum(np.cumsum(rng.normal(0, 1, (10, 2)), axis=0), axis=0)
            draw.line(((path - path.min(0)) / np.ptp(path, axis=0) * size).ravel().tolist(), 255, pen)
        case 5:  # a pole
            draw.line((size[0] / 2, 0, size[0] / 2, size[1]), 255, pen)
        case _:  # a figure, a cloud or foliage
            noise = rng.integers(0, 256, rng.integers(3, 10, 2), np.uint8)
            field = np.asarray(Image.fromarray(np.pad(noise, 1)).resize(size, Image.Resampling.BICUBIC))
            return Image.fromarray(((field - 110.0) * log_uniform(rng, 3, 30)).clip(0, 255).astype(np.uint8))
    return mask
