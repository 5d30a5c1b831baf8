"""What a model knows of its training pictures, and making other pictures look like them."""

from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
from jaxtyping import UInt8
from PIL import Image

from common.runs.folder import Folder
from mnist.data import framing

DESCRIPTION_FILE = "classifier.json"
AGREEMENT = 0.95  # the share of pictures that must have one background for it to count as the set's

Label = int | str | None  # None is the photo network's answer for no digit


@dataclass(frozen=True)
class Description:
    """What was learned from the data besides the weights."""

    labels: list[Label]  # of each column of scores
    shape: list[int]  # of a picture
    framed: bool  # whether the training pictures were framed as MNIST's are
    hidden: list[int]  # the MLP's layers, which a search may have chosen
    temperature: float  # scores divided by this are calibrated logits
    dark: bool | None  # whether the training pictures' background is dark; None if it varies

    def save(self, folder: Folder[Any]) -> None:
        folder.write_json(DESCRIPTION_FILE, asdict(self))

    @classmethod
    def load(cls, folder: Folder[Any]) -> Self:
        return cls(**folder.read_json(DESCRIPTION_FILE))

    @property
    def finds_digits(self) -> bool:
        """Whether this is the photo network, which takes any picture."""
        return None in self.labels

    def conform(self, image: Image.Image) -> UInt8[np.ndarray, "height width"]:
        """A picture made to look like the training pictures or, if that needs its digit found, a canvas."""
        if self.framed or self.finds_digits:
            return framing.canvas(image)
        pixels = shrunk(image, self.shape)
        # A picture of the data set's own size is taken to be one of its kind.
        is_alike = image.size == pixels.shape[::-1] or self.dark in (None, background(pixels[None]))
        return pixels if is_alike else 255 - pixels

    def suits(self, pictures: UInt8[np.ndarray, "count height width"]) -> bool:
        """Whether a set of pictures is already of the training pictures' kind."""
        has_shape = list(pictures.shape[1:]) == self.shape
        return self.finds_digits or (has_shape and (not self.framed or are_framed(pictures)))


def shrunk(image: Image.Image, shape: list[int]) -> UInt8[np.ndarray, "height width"]:
    return np.asarray(image.convert("L").resize((shape[1], shape[0]), Image.Resampling.HAMMING))


def are_framed(pictures: UInt8[np.ndarray, "count height width"]) -> bool:
    return bool(np.mean(list(map(framing.is_framed, pictures[:: len(pictures) // 200 + 1]))) > 0.5)


def background(pictures: UInt8[np.ndarray, "count height width"]) -> bool | None:
    """Whether their rims are dark. None if they differ, as photos do, which must never be inverted."""
    is_dark = pictures[:, [0, -1]].mean((1, 2)) + pictures[:, :, [0, -1]].mean((1, 2)) < 256
    return None if 1 - AGREEMENT < is_dark.mean() < AGREEMENT else bool(is_dark.mean() > 0.5)
