"""Reading house numbers, in crops and in whole photos."""

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from svhn.predictor import NumberPredictor


def load(workdir: str | os.PathLike[str], min_confidence: float = 0.0) -> "NumberPredictor":
    """The reader of a finished run. A reading less sure than `min_confidence` is withheld as `unsure`."""
    from common.run import open_run
    from svhn.config import default_config
    from svhn.predictor import NumberPredictor

    return NumberPredictor(open_run(workdir, default_config()), min_confidence)
