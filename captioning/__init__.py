"""Captioning photos with a convolutional or transformer encoder and a recurrent decoder."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from captioning.serving.predictor import Captioner


def load(workdir: str | os.PathLike[str], attention: str | os.PathLike[str] | None = None) -> "Captioner":
    """The best model of a run. With `attention`, each prediction also draws its heat maps in that folder."""
    from captioning.serving.predictor import Captioner  # here, so that `--help` and scoring need no JAX

    return Captioner(workdir, attention)
