"""The record by which the commands and the launchers know a task. This module needs no JAX."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic

from common.config.loading import S
from common.config.shared import as_path
from common.errors import UserError

if TYPE_CHECKING:
    from ml_collections import ConfigDict

    from common.runs.evaluation import Examiner
    from common.runs.folder import Folder, Results
    from common.serving.predictor import Predictor
    from common.serving.web import Page

SPLIT_ALIASES = {"val": "validation", "valid": "validation", "dev": "validation"}

Place = str | os.PathLike[str]


@dataclass(frozen=True)
class Task(Generic[S]):
    """The functions import what they need when they are called, so that `--help` is instant."""

    settings: type[S]
    run_experiment: Callable[[S, Path | None], "Results"]
    examiner: Callable[["Folder[S]"], "Examiner[Any]"]
    predictor: Callable[..., "Predictor[Any]"]  # of a model folder, and the task's own options
    page: Callable[[], "Page"]
    scores: tuple[str, ...]  # those that compare models, the most telling last
    ready: Path | None = None  # the model folder that answers when none is given

    @property
    def name(self) -> str:
        return self.settings().task

    def train(self, config: "ConfigDict | S", workdir: Place | None = None) -> "Results":
        """Trains, or resumes. Mistakes in the settings are found before any slow work starts."""
        settings = self.settings.read(config.to_dict()).checked()
        folder = as_path(workdir, "--workdir") if workdir else None
        from common.runs import run
        from common.system import devices

        for phase in settings.PHASES:
            if settings[f"{phase}epochs"]:
                devices.check_batch_size(settings[f"{phase}batch_size"], f"{phase}batch_size")
        if folder and devices.is_lead():  # NFS would remember that it was absent
            run.check_workdir(folder)
        return self.run_experiment(settings, folder)

    def evaluate(
        self, model: Place | None, split: str | None = None, source: Place | None = None
    ) -> "Results":
        from common.runs import evaluation

        folder, split = self.open(model), SPLIT_ALIASES.get(split or "", split)
        return evaluation.evaluate(
            folder, self.examiner(folder), split, os.fspath(source) if source else None
        )

    def load(self, model: Place | None = None, **options: Any) -> "Predictor[Any]":
        return self.predictor(self.open(model).model, **options)

    def open(self, model: Place | None) -> "Folder[S]":
        from common.runs.folder import Folder

        return Folder.open(self.locate(model), self.settings)

    def locate(self, model: Place | None) -> Path:
        """A run folder, a model folder, or None for the ready model."""
        if model is None and self.ready is None:
            raise UserError("Give a run folder or a model folder, as --workdir.")
        return as_path(self.ready if model is None else model, "--workdir")
