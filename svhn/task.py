"""The task's record, by which the commands and the launchers know it."""

from pathlib import Path
from typing import Any

from common.task import Task
from svhn.config import Settings


def _run_experiment(settings: Settings, workdir: Path | None) -> Any:
    from svhn.experiment import train

    return train(settings, workdir)


def _examiner(folder: Any) -> Any:
    from svhn.experiment import Examiner

    return Examiner(folder)


def _predictor(model: Any, **options: Any) -> Any:
    from svhn.serving.predictor import NumberPredictor

    return NumberPredictor(model, **options)


def _page() -> Any:
    from svhn.ui.page import PAGE

    return PAGE


TASK = Task(
    Settings,
    _run_experiment,
    _examiner,
    _predictor,
    _page,
    scores=("slot_accuracy", "coverage_at_98", "sequence_accuracy"),
    version_1_files=("calibration.json",),
)
train, evaluate = TASK.train, TASK.evaluate
