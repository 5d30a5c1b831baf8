"""The record by which the commands and the launchers know a task. This module needs no JAX."""

import importlib.util
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Literal, NamedTuple

from common.config import loading
from common.config.fields import flatten
from common.config.loading import S
from common.config.shared import as_path
from common.errors import UserError
from common.serving import sharing

if TYPE_CHECKING:
    from ml_collections import ConfigDict

    from common.runs.evaluation import Examiner
    from common.runs.folder import Folder, Results
    from common.runs.report import Section
    from common.serving.predictor import Predictor
    from common.serving.rows import Writer
    from common.serving.web import Page

SPLIT_ALIASES = {"val": "validation", "valid": "validation", "dev": "validation"}

Place = str | os.PathLike[str]


class Fitted(NamedTuple):
    results: "Results"
    model: Any  # the task's predictor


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
    version_1_files: tuple[str, ...] = ()  # what a model needs beside its weights, in a run of that format
    # Further formats of `predict`. From its paths, each gives the files and a writer, or refuses at once.
    formats: Mapping[str, Callable[[Sequence[Path]], tuple[list[Path], "Writer"]]] = field(
        default_factory=dict
    )
    # For a sweep: the most telling score of each of a split's examples, and several runs' answers to a few.
    example_scores: Callable[["Folder[S]", str], Sequence[float]] | None = None
    side_by_side: Callable[[Mapping[str, "Folder[S]"], str], "Section"] | None = None

    @property
    def name(self) -> str:
        return self.settings().task

    def fit(self, config: "Place | ConfigDict | S", workdir: Place, **overrides: Any) -> Fitted:
        """Trains as the command does, or resumes, and returns the results and the best model.

        `config` is a file, such as "configs/demo.py", or what its `get_config()` returns. A setting within
        a section is given as `data={"source": ...}` or `data__source=...`.
        """
        changes = {key.replace("__", "."): value for key, value in flatten(overrides)}
        if isinstance(config, str | os.PathLike):
            settings = loading.read(os.fspath(config), self.settings)
        elif hasattr(config, "to_dict"):
            settings = self.settings.read(config.to_dict())
        else:
            raise UserError(f"A config is a file's name or a ConfigDict, not {type(config).__name__}.")
        folder = as_path(workdir, "workdir")
        return Fitted(self.train(settings.updated(changes), folder), self.load(folder))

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
        folder = self.open(model).model
        predictor = self.predictor(folder, **options)
        predictor.folder = folder
        return predictor

    def export(
        self,
        model: Place | None,
        destination: Place,
        form: Literal["folder", "onnx"] = "folder",
        frozen_weights: bool = False,
    ) -> Path:
        """Writes the model alone, as a model folder or for ONNX Runtime."""
        if form == "onnx" and not importlib.util.find_spec("jax2onnx"):
            raise UserError('ONNX needs an extra. In optotype\'s checkout, run: pip install ".[onnx]"')
        with sharing.new_folder(path := as_path(destination, "The destination")) as folder:
            predictor = self.load(model)  # what does not load here would not load there
            sharing.copy_card(predictor.folder, folder, sharing.ONNX_PREFACE if form == "onnx" else "")
            if form == "onnx":
                graph = predictor.graph()
                from common.serving import onnx_export

                onnx_export.write(graph, folder)
            else:
                sharing.copy_model(predictor.folder, self.version_1_files, folder)
                if frozen_weights:
                    predictor.copy_frozen_weights(folder)
        return path

    def open(self, model: Place | None) -> "Folder[S]":
        from common.runs.folder import Folder

        return Folder.open(self.locate(model), self.settings)

    def locate(self, model: Place | None) -> Path:
        """A run folder, a model folder, `hf://USER/NAME`, or None for the ready model."""
        if isinstance(model, str) and model.startswith(sharing.HUB_PREFIX):
            return sharing.download(model)
        if model is None and self.ready is None:
            raise UserError("Give a run folder or a model folder, as --workdir.")
        return as_path(self.ready if model is None else model, "--workdir")
