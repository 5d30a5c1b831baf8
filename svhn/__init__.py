"""Reading house numbers, in crops and in whole photos."""

import os
from typing import TYPE_CHECKING, Any, cast

if TYPE_CHECKING:
    from ml_collections import ConfigDict

    from common.task import Fitted
    from svhn.serving.predictor import NumberPredictor


def load(
    model: str | os.PathLike[str] | None = None,
    min_confidence: float = 0.0,
    threshold: float | None = None,
    max_pixels: int | None = None,
    every: float = 0.5,
) -> "NumberPredictor":
    """The reader in a run or model folder. A reading less sure than `min_confidence` is withheld as `unsure`.

    `threshold` and `max_pixels` replace those of a photo model's `config.search`.
    Of a video, one frame is read `every` so many seconds.
    """
    from svhn.task import TASK

    options = {"min_confidence": min_confidence, "threshold": threshold, "max_pixels": max_pixels}
    return cast("NumberPredictor", TASK.load(model, every=every, **options))


def fit(
    config: "str | os.PathLike[str] | ConfigDict", workdir: str | os.PathLike[str], **overrides: Any
) -> "Fitted":
    """Trains or resumes, and returns `(results, model)`. Overrides look like `data__source="my.csv"`."""
    from svhn.task import TASK

    return TASK.fit(config, workdir, **overrides)
