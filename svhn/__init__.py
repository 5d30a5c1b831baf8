"""Reading house numbers, in crops and in whole photos."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from svhn.serving.predictor import NumberPredictor


def load(
    workdir: str | os.PathLike[str],
    min_confidence: float = 0.0,
    threshold: float | None = None,
    max_pixels: int | None = None,
) -> "NumberPredictor":
    """The reader of a finished run. A reading less sure than `min_confidence` is withheld as `unsure`.

    `threshold` and `max_pixels` replace those of a photo model's `config.search`.
    """
    from common.runs.run import open_run
    from svhn.config import check, default_config
    from svhn.serving.predictor import NumberPredictor

    run = open_run(workdir, default_config())
    search = {"threshold": threshold, "max_pixels": max_pixels}
    run.config.search.update({name: value for name, value in search.items() if value is not None})
    check(run.config)
    return NumberPredictor(run, min_confidence)
