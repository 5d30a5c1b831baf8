"""The task's record, by which the commands and the launchers know it."""

from pathlib import Path
from typing import Any

from common.task import Task
from mnist.config import READY, Settings


def _run_experiment(settings: Settings, workdir: Path | None) -> Any:
    from mnist.experiment import train

    return train(settings, workdir)


def _examiner(folder: Any) -> Any:
    from mnist.experiment import Examiner

    return Examiner(folder)


def _predictor(model: Any, **options: Any) -> Any:
    from mnist.serving.predictor import DigitReader

    return DigitReader(model, **options)


def _page() -> Any:
    from mnist.ui.page import PAGE

    return PAGE


TASK = Task(
    Settings,
    _run_experiment,
    _examiner,
    _predictor,
    _page,
    scores=("accuracy",),
    ready=READY,
    version_1_files=("classifier.json",),
)
train, evaluate = TASK.train, TASK.evaluate
