"""How well `predict` reads real pictures: python -m benchmarks.mnist_pictures FOLDER ... [--fonts TTF ...].

A picture in a folder named 0 to 9 shows that digit, and any other shows none. Each font adds its letters.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from common.data import images
from common.system import runtime
from common.system.commands import Parser, entry_point, print_json

LETTERS = "ACEFHKMNPRTUVWXYacdefhkmnprtuvwxy"  # those that look like no digit
SURE = 0.9


def letter(font: str, character: str, random: np.random.Generator) -> Image.Image:
    paper, ink = (235, 30) if random.random() < 0.7 else (20, 240)
    picture, face = Image.new("L", (112, 112), paper), ImageFont.truetype(font, random.uniform(40, 95))
    ImageDraw.Draw(picture).text(tuple(random.uniform(46, 66, 2)), character, ink, face, anchor="mm")
    return picture


def summary(rows: Sequence[dict[str, Any]], truth: Sequence[int | None]) -> dict[str, Any]:
    right = np.array([row["digit"] == label for row, label in zip(rows, truth, strict=True)])
    confidence = np.array([row["confidence"] for row in rows])
    return {
        "pictures": len(rows),
        "right": int(right.sum()),
        "null": sum(row["digit"] is None for row in rows),
        "sure_and_wrong": int(np.sum(~right & (confidence >= SURE))),
        "mean_confidence": round(confidence.mean(), 4),
    }


@entry_point
def main() -> None:
    parser = Parser(__doc__)
    parser.add_argument("folders", nargs="*", type=Path)
    parser.add_argument("--fonts", nargs="+", default=[])
    parser.add_argument("--workdir", help="a run or a model (default: the ready one)")
    arguments = parser.parse_args()
    runtime.start()
    import mnist

    reader, found, random = mnist.load(arguments.workdir), {}, np.random.default_rng(0)
    for folder in arguments.folders:
        paths = sorted(path for path in folder.rglob("*") if path.suffix.lower() in images.SUFFIXES)
        truth = [int(path.parent.name) if path.parent.name.isdecimal() else None for path in paths]
        found[folder.name] = summary(reader.predict(paths), truth)
    if letters := [letter(font, character, random) for font in arguments.fonts for character in LETTERS]:
        found["letters"] = summary(reader.predict(letters), [None] * len(letters))
    print_json(found)


if __name__ == "__main__":
    main()
