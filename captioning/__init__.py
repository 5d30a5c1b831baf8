"""Captioning photos with an encoder of pictures and a decoder of words."""

import os
from typing import TYPE_CHECKING, Any, cast

if TYPE_CHECKING:
    from ml_collections import ConfigDict

    from captioning.serving.predictor import Captioner
    from common.task import Fitted


def load(
    model: str | os.PathLike[str] | None = None, attention: str | os.PathLike[str] | None = None
) -> "Captioner":
    """The model in a run or model folder. With `attention`, predictions draw heat maps in that folder."""
    from captioning.task import TASK

    return cast("Captioner", TASK.load(model, attention=attention))


def fit(
    config: "str | os.PathLike[str] | ConfigDict", workdir: str | os.PathLike[str], **overrides: Any
) -> "Fitted":
    """Trains or resumes, and returns `(results, model)`. Overrides look like `data__source="my.csv"`."""
    from captioning.task import TASK

    return TASK.fit(config, workdir, **overrides)
