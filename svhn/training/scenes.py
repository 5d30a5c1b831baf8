"""Training pictures for the photo model. Each is a photo placed at random, beside a scene with no number.

The scenery comes from the training photos' own backgrounds and from the generator.
"""

import math
from functools import cache, lru_cache
from typing import Any

import numpy as np
from jaxtyping import Float
from PIL import Image

from common.system import devices
from common.system.parallel import thread_map
from svhn.data import boxes
from svhn.data.photos import Photo
from svhn.data.synthetic.scenery import log_uniform, scenery
from svhn.models import decoding
from svhn.models.detector import SIZES
from svhn.models.readers.pyramid import mean_grey
from svhn.training.base import Mixture

SIZE = (160, 112)  # width and height of each half
# The detector sees a scene reduced by this factor, as it sees a level of a pyramid. The reader sees it all.
ZOOM = 2
BACKGROUNDS = 6000  # the most photos to take backgrounds from
CACHED_PHOTOS = 25_000  # kept in memory, still encoded
EXAMPLES_PER_COLLAGE = 32
NOWHERE = -1e4  # the edges of a box that only pads a batch

Matrix = Float[np.ndarray, "2 2"]


class Scenes:
    def __init__(self, mixture: Mixture, slots: int) -> None:
        self._mixture, self._slots = mixture, slots
        self._most_others = max(map(len, mixture.real.numbers())) - 1
        self._photo = lru_cache(CACHED_PHOTOS)(mixture.photos.__getitem__)
        rows = np.unique(np.linspace(0, len(mixture.real) - 1, BACKGROUNDS).astype(int)).tolist()
        self._backgrounds = [part for part in thread_map(self._background, rows) if part]
        self._area_ends = np.cumsum([part.width * part.height for part in self._backgrounds])

    def batch(self, step: int) -> dict[str, Any]:
        """This host's share. An example depends on its place in the global batch, not on the host."""
        plan = self._mixture.plan

        @cache
        def collage(group: int) -> Image.Image:
            rng = np.random.default_rng([plan.seed, 2, step, group])
            textures = [self._random_background(rng) for _ in range(12 if self._backgrounds else 0)]
            return scenery(rng, (256, 224), textures).convert("L")

        scenes, found, numbers = [], [], []
        positions = devices.host_share(np.arange(plan.batch_size))
        other_boxes = np.full((len(positions), self._most_others, 4), NOWHERE, np.float32)
        rows = self._mixture.rows(step).tolist()
        for position, row, others in zip(positions.tolist(), rows, other_boxes, strict=True):
            rng = np.random.default_rng([plan.seed, 3, step, position])
            photo = self._photo(row)
            # Any mix of the channels is a grey that the scene could have had.
            picture = photo.decode().convert("L", (*rng.dirichlet([1.5, 3, 0.6]), 0))
            empty = self._empty(rng, collage(position // EXAMPLES_PER_COLLAGE), picture, photo)
            scene, box, shown = place(rng, picture, photo.digit_boxes, photo.other_boxes, empty)
            others[: len(shown)] = shown
            scenes.append(np.hstack([np.asarray(scene), np.asarray(empty)]))
            found.append(box)
            numbers.append(photo.number)
        return {
            "scenes": np.stack(scenes),
            "box": np.array(found, np.float32),
            "digits": decoding.encode(numbers, self._slots),
        } | ({"other_boxes": other_boxes} if self._most_others else {})

    def _background(self, row: int) -> Image.Image | None:
        photo = self._photo(row)
        picture = photo.decode().convert("L")
        parts = [picture.crop(part) for part in photo.digit_free_parts(picture.size)]
        largest = max(parts, key=lambda part: min(part.size), default=None)
        if largest:
            largest.thumbnail((256, 256))
        return largest

    def _random_background(self, rng: np.random.Generator) -> Image.Image:
        return self._backgrounds[np.searchsorted(self._area_ends, rng.random() * self._area_ends[-1])]

    def _empty(
        self, rng: np.random.Generator, collage: Image.Image, picture: Image.Image, photo: Photo
    ) -> Image.Image:
        kind, box = rng.random(), photo.box
        if kind < 0.08:  # a piece of a number that is far too large for this level of a pyramid
            scale = log_uniform(rng, 1.6, 4) * SIZE[1] / (box[3] - box[1])
            centre = box[:2] + rng.uniform(0.2, 0.8, 2) * (box[2:] - box[:2])
            middle = np.array(SIZE) / 2
            view = np.concatenate([centre - middle / scale, centre + middle / scale])
            if not boxes.overlap(view, photo.other_boxes).any():
                return _transform(picture, scale * np.eye(2), centre, middle, mean_grey(picture))
        source = self._random_background(rng) if kind < 0.45 and self._backgrounds else collage
        quarter = rng.choice([0, 0, 1, 2, 3]) * math.pi / 2
        matrix = _rotation(quarter + rng.normal(0, 0.12)) * [rng.choice([-1, 1]), 1]
        scale = log_uniform(rng, 0.75, 2.2)
        centre = np.array(source.size) / 2
        centre += rng.uniform(-1, 1, 2) * np.maximum(centre - 0.4 * max(SIZE) / scale, 0)
        return _transform(source, scale * matrix, centre, np.array(SIZE) / 2, mean_grey(source))


def place(
    rng: np.random.Generator,
    picture: Image.Image,
    digit_boxes: Float[np.ndarray, "digits 4"],
    other_boxes: Float[np.ndarray, "others 4"],
    backdrop: Image.Image,
) -> tuple[Image.Image, boxes.Box, Float[np.ndarray, "shown 4"]]:
    """The photo, turned and scaled, with its number anywhere in the scene.

    Also the number's box there, and the boxes of whatever the scene shows of the photo's other numbers.
    """
    box = boxes.union(digit_boxes)
    if rng.random() < 0.4:  # many photos end close to their number
        room = rng.uniform(0, [2, 0.4, 2, 0.4]) * [-1, -1, 1, 1] * (box[3] - box[1])
        region = boxes.pixels_within(box + room, picture.size)
        picture, origin = picture.crop(region), np.tile(region[:2], 2)
        digit_boxes, other_boxes = digit_boxes - origin, other_boxes - origin
    matrix = _rotation(rng.normal(0, 0.07)) @ [[log_uniform(rng, 0.8, 1.25), rng.normal(0, 0.08)], [0, 1]]
    # The middles of the digits' sides: their corners would loosen the box with every turn.
    middles = (digit_boxes[:, :2] + digit_boxes[:, 2:]) / 2
    sides = np.hstack([digit_boxes, middles])[:, [[0, 5], [2, 5], [4, 1], [4, 3]]].reshape(-1, 2)
    points = sides @ matrix.T
    low, extent = points.min(axis=0), np.maximum(np.ptp(points, axis=0), 1)

    # Mostly of a size that the detector should find, sometimes just outside it.
    spread = 1.0 if rng.random() < 0.85 else 1.5
    height = ZOOM * log_uniform(rng, SIZES[0] / spread, SIZES[1] * spread)
    scale = min(height / extent[1], (SIZE[0] - 4) / extent[0])
    corner = rng.random(2) * (SIZE - scale * extent)
    placement = (scale * matrix, np.linalg.solve(matrix, low), corner)
    scene = _transform(picture, *placement, mean_grey(picture))
    if rng.random() < 0.5:
        covered = _transform(Image.new("L", picture.size, 255), *placement, 0, Image.Resampling.NEAREST)
        scene = Image.composite(scene, backdrop.transpose(Image.Transpose.ROTATE_180), covered)
    corners = other_boxes[:, [[0, 1], [2, 1], [0, 3], [2, 3]]]
    corners = (corner + scale * (corners @ matrix.T - low)).clip(0, SIZE)
    others = np.hstack([corners.min(axis=1), corners.max(axis=1)])
    shown = (others[:, 2:] > others[:, :2]).all(axis=1)
    return scene, np.concatenate([corner, corner + scale * extent]), others[shown]


def _rotation(angle: float) -> Matrix:
    return np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])


def _transform(
    picture: Image.Image,
    matrix: Matrix,
    source: Float[np.ndarray, " 2"],
    target: Float[np.ndarray, " 2"],
    beyond: int,
    resample: Image.Resampling = Image.Resampling.BILINEAR,
) -> Image.Image:
    """The picture under `matrix`, moved so that its point `source` lands on `target`."""
    inverse = np.linalg.inv(matrix)
    factor = max(int(abs(inverse).max()), 1)  # `transform` does not smooth what it shrinks
    coefficients = np.column_stack([inverse, source - inverse @ target]) / factor
    return (picture.reduce(factor) if factor > 1 else picture).transform(
        SIZE, Image.Transform.AFFINE, coefficients.ravel().tolist(), resample, fillcolor=beyond
    )
