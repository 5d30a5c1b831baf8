"""Printed characters as masks, from the fonts that matplotlib ships."""

import functools
from pathlib import Path

import matplotlib
from PIL import Image, ImageDraw, ImageFont

HEIGHT = 48  # of a digit, in pixels; each mask is this tall with a quarter more above and below
TOP, ROWS = HEIGHT // 4, HEIGHT * 3 // 2

FONTS = (
    *(f"DejaVuSans{style}" for style in ("", "-Bold", "-Oblique", "Mono", "Mono-Bold")),
    *(f"DejaVuSerif{style}" for style in ("", "-Bold", "-Italic", "-BoldItalic")),
    *(f"STIXGeneral{style}" for style in ("", "Bol", "BolIta", "Italic")),
    *("cmb10", "cmr10", "cmss10", "cmti10", "cmtt10"),
)


@functools.cache
def font_glyph(font: str, character: str) -> Image.Image:
    path = Path(matplotlib.get_data_path()) / "fonts" / "ttf" / f"{font}.ttf"
    # The basic layout engine is in every build of Pillow.
    face = ImageFont.truetype(path, HEIGHT * 1.4, layout_engine=ImageFont.Layout.BASIC)
    mask = Image.new("L", (2 * HEIGHT, ROWS))
    ImageDraw.Draw(mask).text((HEIGHT, TOP + HEIGHT), character, 255, face, anchor="ms")
    return trim_sides(mask)


def trim_sides(mask: Image.Image) -> Image.Image:
    left, _, right, _ = mask.getbbox() or (0, 0, 1, 1)
    return mask.crop((left, 0, right, mask.height))
