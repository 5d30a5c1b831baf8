"""The `demo` source: generated scenes of two shapes, with true captions.

`python -m captioning.data.scenes FOLDER` draws new scenes, each named after its caption.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from common.system.commands import Parser, entry_point

SIZE = 96
COLOURS = {
    "red": (220, 45, 40),
    "green": (40, 160, 70),
    "blue": (45, 90, 225),
    "yellow": (235, 200, 30),
    "purple": (150, 60, 180),
    "black": (25, 25, 30),
}
SHAPES = ("circle", "square", "triangle", "cross")
STREAMS = ("train", "validation", "test", "new")  # each has its own random numbers, so they share no scene


class Thing(NamedTuple):
    colour: str
    shape: str
    x: float  # of the centre; like the radius, a share of the picture's side
    y: float
    radius: float


class Scene(NamedTuple):
    things: tuple[Thing, Thing]
    relation: str
    backdrop: tuple[int, ...]

    @property
    def caption(self) -> str:
        first, second = self.things
        return f"a {first.colour} {first.shape} {self.relation} a {second.colour} {second.shape}"


def scene(stream: str, index: int) -> Scene:
    random = np.random.default_rng([STREAMS.index(stream), index])
    stacked = random.random() < 0.5
    across = random.uniform(0.25, 0.75)

    def thing(along: float) -> Thing:
        position = (along + random.uniform(-0.06, 0.06), across + random.uniform(-0.06, 0.06))
        x, y = position[::-1] if stacked else position
        colour, shape = str(random.choice(list(COLOURS))), str(random.choice(SHAPES))
        return Thing(colour, shape, x, y, random.uniform(0.14, 0.19))

    backdrop = tuple(random.integers(205, 256, 3).tolist())
    return Scene((thing(0.25), thing(0.75)), "above" if stacked else "to the left of", backdrop)


def draw(scene: Scene) -> Image.Image:
    side = 2 * SIZE  # drawn large and reduced, for smooth edges
    image = Image.new("RGB", (side, side), scene.backdrop)
    pen = ImageDraw.Draw(image)
    for thing in scene.things:
        x, y, r, colour = thing.x * side, thing.y * side, thing.radius * side, COLOURS[thing.colour]
        if thing.shape == "circle":
            pen.circle((x, y), r, colour)
        elif thing.shape == "triangle":
            pen.polygon([(x, y - r), (x + r, y + r), (x - r, y + r)], colour)
        else:
            bars = [(0.9 * r, 0.9 * r)] if thing.shape == "square" else [(r, r / 3), (r / 3, r)]
            for half_width, half_height in bars:
                pen.rectangle((x - half_width, y - half_height, x + half_width, y + half_height), colour)
    return image.reduce(2)


@entry_point
def main() -> None:
    parser = Parser(__doc__, prog="python -m captioning.data.scenes")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--count", type=int, default=8)
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for index in range(arguments.count):
        new = scene("new", index)
        draw(new).save(arguments.folder / f"{index} {new.caption}.png")


if __name__ == "__main__":
    main()
