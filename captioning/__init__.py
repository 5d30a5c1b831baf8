"""Captioning photos with a convolutional or transformer encoder and a recurrent decoder."""

import os
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from captioning.serving.predictor import Captioner


def load(
    model: str | os.PathLike[str] | None = None, attention: str | os.PathLike[str] | None = None
) -> "Captioner":
    """The model in a run or model folder. With `attention`, predictions draw heat maps in that folder."""
    from captioning.task import TASK

    return cast("Captioner", TASK.load(model, attention=attention))
