"""Classifying handwritten digits with ridge regression, an SVM, an MLP, a kernel machine and a CNN."""

import os
from typing import TYPE_CHECKING, Any, cast

if TYPE_CHECKING:
    from ml_collections import ConfigDict

    from common.task import Fitted
    from mnist.serving.predictor import DigitReader


def load(model: str | os.PathLike[str] | None = None) -> "DigitReader":
    """The classifier in a run or model folder, or the ready model."""
    from mnist.task import TASK

    return cast("DigitReader", TASK.load(model))


def fit(
    config: "str | os.PathLike[str] | ConfigDict", workdir: str | os.PathLike[str], **overrides: Any
) -> "Fitted":
    """Trains or resumes, and returns `(results, model)`. Overrides look like `data__source="my.csv"`."""
    from mnist.task import TASK

    return TASK.fit(config, workdir, **overrides)
