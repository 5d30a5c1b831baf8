"""Classifying handwritten digits with ridge regression, an SVM, an MLP, a kernel machine and a CNN."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mnist.serving.predictor import DigitReader


def load(workdir: str | os.PathLike[str]) -> "DigitReader":
    """The model of a finished run."""
    from mnist.serving.predictor import DigitReader  # here, so that `--help` needs no JAX

    return DigitReader(workdir)
