"""What a model knows of its training pictures, and making other pictures look like them."""

from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
from jaxtyping import UInt8
from PIL import Image

from common.runs.folder import Folder
from mnist.data import framing

DESCRIPTION_FILE = "classifier.json"


@dataclass(frozen=True)
class Description:
    """What was learned from the data besides the weights."""

    labels: list[int]  # of each column of scores
    shape: list[int]  # of a picture
    framed: bool  # whether the training pictures were framed as MNIST's are
    hidden: list[int]  # the MLP's layers, which a search may have chosen
    temperature: float  # scores divided by this are calibrated logits
    dark: bool  # whether the training pictures' background is dark

    def save(self, folder: Folder[Any]) -> None:
        folder.write_json(DESCRIPTION_FILE, asdict(self))

    @classmethod
    def load(cls, folder: Folder[Any]) -> Self:
        return cls(**folder.read_json(DESCRIPTION_FILE))

    def conform(self, image: Image.Image) -> UInt8[np.ndarray, "height width"] | None:
        """A picture made to look like the training pictures, or None if it is blank."""
        if self.framed:
            return framing.normalise(image)
        height, width = self.shape
        pixels = np.asarray(image.convert("L").resize((width, height), Image.Resampling.HAMMING))
        # A picture of the data set's own size is taken to be one of its kind.
        return pixels if image.size == (width, height) or has_dark_rim(pixels) == self.dark else 255 - pixels

    def conform_or_blank(self, image: Image.Image) -> UInt8[np.ndarray, "height width"]:
        conformed = self.conform(image)
        return np.zeros(self.shape, np.uint8) if conformed is None else conformed

    def suits(self, pictures: UInt8[np.ndarray, "count height width"]) -> bool:
        """Whether a set of pictures is already of the training pictures' kind."""
        return list(pictures.shape[1:]) == self.shape and (not self.framed or are_framed(pictures))


def are_framed(pictures: UInt8[np.ndarray, "count height width"]) -> bool:
    return bool(np.mean(list(map(framing.is_framed, pictures[:: len(pictures) // 200 + 1]))) > 0.5)


def has_dark_rim(pictures: UInt8[np.ndarray, "*count height width"]) -> bool:
    return bool(np.mean([pictures[..., [0, -1], :].mean(), pictures[..., [0, -1]].mean()]) < 128)
