"""The task's record, by which the commands and the launchers know it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from captioning.config import READY_FOLDER, Settings
from common.task import Task


def _run_experiment(settings: Settings, workdir: Path | None) -> Any:
    from captioning.experiment import train

    return train(settings, workdir)


def _examiner(folder: Any) -> Any:
    from captioning.experiment import Examiner

    return Examiner(folder)


def _predictor(model: Any, **options: Any) -> Any:
    from captioning.serving.predictor import Captioner

    return Captioner(model, **options)


def _submission(paths: Sequence[Path]) -> Any:
    from captioning.serving.submission import plan

    return plan(paths)


def _page() -> Any:
    from captioning.ui.page import PAGE

    return PAGE


def _example_scores(run: Any, split: str) -> Any:
    return [caption["cider"] for caption in run.read_json(f"captions/{split}.json")]


def _side_by_side(runs: Any, split: str) -> Any:
    from captioning.ui.comparison import side_by_side

    return side_by_side(runs, split)


TASK = Task(
    Settings,
    _run_experiment,
    _examiner,
    _predictor,
    _page,
    scores=("bleu1", "bleu2", "bleu3", "bleu4", "cider"),
    ready=READY_FOLDER,
    example_scores=_example_scores,
    side_by_side=_side_by_side,
    version_1_files=("vocabulary.json", "encoder.safetensors"),
    formats={"coco": _submission},
)
train, evaluate = TASK.train, TASK.evaluate
