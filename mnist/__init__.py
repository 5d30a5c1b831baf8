"""Classifying handwritten digits with ridge regression, an SVM, an MLP, a kernel machine and a CNN."""

import os
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from mnist.serving.predictor import DigitReader


def load(model: str | os.PathLike[str] | None = None) -> "DigitReader":
    """The classifier in a run or model folder."""
    from mnist.task import TASK

    return cast("DigitReader", TASK.load(model))
