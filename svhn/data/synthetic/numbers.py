"""A generator of house-number photos, with a box for each digit."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from PIL import Image, ImageDraw, ImageFilter

from svhn.data import boxes
from svhn.data.synthetic import glyphs, scenery

# Long numbers are far commoner than in SVHN, which has too few to learn them from.
_LENGTH_SHARES = (0.12, 0.24, 0.27, 0.18, 0.09, 0.055, 0.02, 0.015, 0.01)


class HouseNumber(NamedTuple):
    photo: Image.Image
    number: str
    digit_boxes: Float[np.ndarray, "digits 4"]


def house_number(rng: np.random.Generator, number: str | None = None) -> HouseNumber:
    """A photo of the number, or of a random one. It depends on the generator's state alone."""
    if number is None:
        length = 1 + rng.choice(len(_LENGTH_SHARES), p=_LENGTH_SHARES)
        number = "".join(map(str, rng.integers(0, 10, length)))
    ink, digit_boxes = _lettering(rng, number)
    sign = _sign(rng, ink, boxes.union(digit_boxes))
    photo, digit_boxes = _view(rng, sign, digit_boxes)
    return HouseNumber(photo, number, digit_boxes)


def _lettering(rng: np.random.Generator, number: str) -> tuple[Image.Image, Float[np.ndarray, "digits 4"]]:
    """The digits' mask with room around it: in a row, on a slope, or stacked."""
    masks = list(map(glyphs.random_typeface(rng), number))
    widths = np.array([mask.width for mask in masks])
    if rng.random() < 0.5:  # each digit on a tile of the same width
        cells = np.full(len(masks), widths.max())
    else:
        cells = np.maximum(widths, glyphs.HEIGHT // 4)
    cells = cells + rng.uniform(0.03, 0.35) * glyphs.HEIGHT
    across, drop = np.cumsum(cells) - cells / 2, 0.0
    layout = rng.random()
    if layout < 0.04 and len(number) < 5:
        across, drop = rng.normal(0, 1.5, len(masks)), rng.uniform(1.05, 1.3)
    elif layout < 0.14:
        drop = rng.uniform(-1, 1.5) / max(len(number) - 1, 2)
    corners = np.stack([across - widths / 2, np.arange(len(masks)) * drop * glyphs.HEIGHT], axis=1)
    corners[:, 1] += rng.normal(0, 0.7, len(masks))
    room = np.array([2.0, 0.9]) * glyphs.HEIGHT
    corners = (corners - corners.min(axis=0) + room).astype(int)
    far = (corners + np.array([mask.size for mask in masks])).max(axis=0) + room
    ink = Image.new("L", (int(far[0]), int(far[1])))
    for mask, corner in zip(masks, corners.tolist(), strict=True):
        ink.paste(255, tuple(corner), mask)
    tight = np.array([mask.getbbox() for mask in masks]) + np.tile(corners, 2)
    # SVHN's boxes are loose, more so above and below.
    slack = rng.uniform([0.02, 0.04], [0.1, 0.2]) * glyphs.HEIGHT
    return ink, tight + np.concatenate([-slack, slack])


def _sign(rng: np.random.Generator, ink: Image.Image, box: boxes.Box) -> Image.Image:
    """The digits painted on a wall or a plate, seen from the front."""
    contrast = rng.uniform(40, 190)
    dark = rng.uniform(0, 255 - contrast)
    ground, paint = (scenery.random_colour(rng, grey) for grey in rng.permutation([dark, dark + contrast]))
    on_plate = rng.random() < 0.55
    sign = scenery.wall(rng, ink.size, scenery.random_colour(rng) if on_plate else ground)
    behind_digits = sign.crop(tuple(box))
    scenery.add_clutter(rng, sign, int(rng.integers(0, 6)))
    if on_plate:
        _draw_plate(rng, sign, box, ground, paint)
    else:
        sign.paste(
            Image.blend(behind_digits, Image.new("RGB", behind_digits.size, ground), 0.6),
            (round(box[0]), round(box[1])),
        )
    if rng.random() < 0.15:  # the street's name
        word = glyphs.random_word(rng).reduce(int(rng.integers(2, 4)))
        top = box[3] if rng.random() < 0.6 else box[1] - word.height
        sign.paste(paint, ((ink.width - word.width) // 2, int(top)), word)
    if rng.random() < 0.35:  # raised digits cast a shadow
        shadow = ink.point(lambda level: level // 2)
        sign.paste((0, 0, 0), (int(rng.integers(-4, 5)), int(rng.integers(1, 5))), shadow)
    sign.paste(paint, (0, 0), ink)
    return sign


def _draw_plate(
    rng: np.random.Generator, sign: Image.Image, box: boxes.Box, ground: scenery.Colour, paint: scenery.Colour
) -> None:
    draw = ImageDraw.Draw(sign)
    rim = paint if rng.random() < 0.6 else scenery.random_colour(rng)
    pen = int(rng.choice([0, 0, 2, 3, 5]))
    margin = rng.uniform(0, [0.6, 0.3]) * glyphs.HEIGHT + pen
    plate = box + np.concatenate([-margin, margin])
    if rng.random() < 0.35:
        draw.ellipse(boxes.grow(plate, 0.12).tolist(), ground, rim, pen)
    else:
        draw.rounded_rectangle(plate.round().tolist(), int(rng.integers(12)), ground, rim, pen)
    if margin[0] > 12:  # screws
        for x in (plate[0] + margin[0] / 2, plate[2] - margin[0] / 2):
            draw.circle((x, (box[1] + box[3]) / 2), 2.5, scenery.random_colour(rng))


def _view(
    rng: np.random.Generator, sign: Image.Image, digit_boxes: Float[np.ndarray, "digits 4"]
) -> tuple[Image.Image, Float[np.ndarray, "digits 4"]]:
    """The sign as a camera sees it: in perspective, small, blurred and noisy."""
    size = np.array([sign.width * rng.uniform(0.55, 0.9), sign.height * 0.75]).astype(int)
    # A homography from the view to the sign, about their centres.
    turn, slant, squeeze = rng.normal(0, 0.06), rng.normal(0, 0.08), 0.82 * sign.width / size[0]
    to_sign = np.array([[squeeze, slant - turn, 0], [turn, 1, 0], [*rng.normal(0, [0.12, 0.05]) / size, 1]])
    to_sign = _shift(np.array(sign.size) / 2) @ to_sign @ _shift(-size / 2)
    to_sign /= to_sign[2, 2]
    photo = sign.transform(
        tuple(size.tolist()),
        Image.Transform.PERSPECTIVE,
        to_sign.ravel()[:8].tolist(),
        Image.Resampling.BILINEAR,
        fillcolor=sign.getpixel((0, 0)),
    )
    corners = digit_boxes[:, [[0, 1], [2, 1], [0, 3], [2, 3]]]
    corners = np.pad(corners, ((0, 0), (0, 0), (0, 1)), constant_values=1) @ np.linalg.inv(to_sign).T
    corners = corners[..., :2] / corners[..., 2:]

    scale = rng.uniform(0.3, 0.75)
    small = (size * scale).astype(int)
    photo = scenery.mottle(rng, photo.resize(tuple(small.tolist()), Image.Resampling.BILINEAR), 14)
    pixels = np.asarray(photo.filter(ImageFilter.GaussianBlur(scale * rng.uniform(0.2, 3.8))))
    pixels = pixels + rng.normal(0, rng.uniform(0, 5), (*pixels.shape[:2], 1))
    seen = np.concatenate([corners.min(axis=1), corners.max(axis=1)], axis=1) * np.tile(small / size, 2)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8)), seen.astype(np.float32)


def _shift(offset: Float[np.ndarray, " 2"]) -> Float[np.ndarray, "3 3"]:
    return np.array([[1, 0, offset[0]], [0, 1, offset[1]], [0, 0, 1]])
