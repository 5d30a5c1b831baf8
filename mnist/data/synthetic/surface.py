"""A batch of pictures being painted. Lengths are in digits: each row's digit has size 1, at the origin."""

from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np
from jaxtyping import Float, Int
from PIL import Image

Planes = Float[np.ndarray, "count side side"]
Values = Float[np.ndarray, "count 1 1"]  # one for each picture
Rows = Int[np.ndarray, " some"]


@dataclass(frozen=True)
class Surface:
    random: np.random.Generator
    y: Float[np.ndarray, "count side 1"]
    x: Float[np.ndarray, "count 1 side"]
    pixel: Values  # the width over which an edge is blurred

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: Rows) -> Self:
        return type(self)(self.random, self.y[rows], self.x[rows], self.pixel[rows])

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self), self.y.shape[1], self.y.shape[1]

    def uniform(self, low: Any, high: Any) -> Values:
        return np.asarray(low + (high - low) * self.random.random((len(self), 1, 1)), np.float32)

    def log_uniform(self, low: Any, high: Any) -> Values:
        return np.exp(self.uniform(np.log(low), np.log(high)))

    def normal(self, deviation: Any) -> Values:
        return np.asarray(deviation * self.random.standard_normal((len(self), 1, 1)), np.float32)

    def chance(self, share: Any) -> np.ndarray:
        return self.uniform(0, 1) < share

    def sign(self) -> Values:
        return np.sign(self.uniform(-1, 1))

    def field(self, knots: int) -> Planes:
        """Smooth noise with a deviation of about 1."""
        basis = _cubic_basis(knots, self.shape[1])
        return basis @ self.random.standard_normal((len(self), knots, knots), np.float32) @ basis.T

    def turned(self, angle: Values, y: Any = 0, x: Any = 0) -> tuple[Planes, Planes]:
        """Distances across and along a line through a point. At angle 0 the line is level."""
        down, right, cos, sin = self.y - y, self.x - x, np.cos(angle), np.sin(angle)
        return cos * down - sin * right, cos * right + sin * down

    def stroke(self, distance: Planes, width: Any) -> Planes:
        """The share of each pixel that a line covers."""
        return np.clip((width / 2 - distance) / self.pixel + 0.5, 0, np.minimum(width / self.pixel, 1))

    def dash(self, y: Any, x: Any, angle: Values, length: Any, width: Any, bend: Any = 0) -> Planes:
        across, along = self.turned(angle, y, x)
        beyond = np.maximum(np.abs(along) - length / 2, 0)
        return self.stroke(np.sqrt((across + bend * along**2) ** 2 + beyond**2), width)


def scenery(surface: Surface) -> Planes:
    """Shaded and textured shapes that hide each other, as things do in photos."""
    top, left, extent = surface.y[:, :1], surface.x[..., :1], np.ptp(surface.y, axis=1, keepdims=True)
    coarse, fine = surface.field(6), surface.field(16) + 0.7 * surface.field(30)
    picture = surface.uniform(0, 1) + surface.normal(0.1) * coarse + surface.normal(0.04) * fine
    largest = surface.log_uniform(0.15, 0.7) * extent
    for layer in range(12):
        angle = surface.normal(surface.chance(0.6) + 0.05)
        across, along = surface.turned(angle, *(edge + surface.uniform(0, extent) for edge in (top, left)))
        radius, aspect = largest * surface.log_uniform(0.4, 1) / (1 + layer / 4), np.exp(surface.normal(0.7))
        across, along = across * (aspect / radius), along / (aspect * radius)
        distance = np.maximum(np.abs(across), np.abs(along)) if layer % 2 else np.sqrt(across**2 + along**2)
        distance += surface.normal(0.25) * coarse + surface.normal(0.1) * fine
        shade = surface.uniform(0, 1) + surface.normal(0.1) * along + surface.normal(0.07) * fine
        picture += (shade - picture) * (
            (1 - distance) * (radius / surface.pixel * surface.uniform(0.2, 1))
        ).clip(0, 1)
    return picture


@cache
def _cubic_basis(knots: int, side: int) -> Float[np.ndarray, "side knots"]:
    return np.asarray(Image.fromarray(np.eye(knots, dtype=np.float32)).resize((knots, side)))
