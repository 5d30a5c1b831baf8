"""Where settings become data, a model, a run and its scores."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from common.data.dataset import Dataset
from common.errors import UserError
from common.nn.compute import Variables
from common.runs import evaluation, publishing, report, run, seen
from common.runs.folder import Folder, Results, as_json
from common.training import loop
from mnist.config import KernelSettings, NetworkSettings, Settings
from mnist.data import sources
from mnist.data.description import Description, are_framed, has_dark_rim
from mnist.data.sources import Digits
from mnist.models import classifier
from mnist.scoring import metrics
from mnist.scoring.evaluation import Evaluation, conformed, scores_of
from mnist.training import job, layer_search, solving
from mnist.ui import figures

SEARCH_FILE = "layer_search.json"
TABLES_FILE = "tables.json"
WIDEST_PROBLEM = 10_000  # pixels or features; the solvers take memory as its square, and time as its cube


class Fitted(NamedTuple):
    variables: Variables
    hidden: list[int]
    tables: dict[str, Any]
    sections: list[report.Section]


def train(settings: Settings, workdir: Path | None) -> Results:
    data = sources.prepare(settings.data.source, columns=settings.data.columns)
    splits = _learning_splits(settings, data)
    classes = np.unique(np.concatenate([digits.labels for digits in splits.values()]))
    _check_problem(settings, splits["train"], classes)
    fitting, held_out = (
        Digits(pictures, np.searchsorted(classes, labels)) for pictures, labels in splits.values()
    )

    with run.start(settings, workdir, {"data": data.fingerprint}) as started:
        fitted = (_solve if _is_solved(settings) else _descend)(started, fitting, held_out, classes)
        score = classifier.scorer(settings, len(classes), fitted.hidden)
        scores = scores_of(score, fitted.variables, held_out, is_own_validation=True)
        description = Description(
            labels=classes.tolist(),
            shape=list(fitting.pictures.shape[1:]),
            framed=are_framed(fitting.pictures),
            dark=has_dark_rim(fitting.pictures),
            hidden=fitted.hidden,
            temperature=metrics.fit_temperature(scores, held_out.labels),
        )
        description.save(started.model)
        fitted_on = fitting.hashes()  # a solver's final model has seen the validation pictures too
        hashes = {"pictures": np.append(fitted_on, held_out.hashes()) if _is_solved(settings) else fitted_on}
        started.save_arrays(hashes | {"before_validation": fitted_on}, seen.SEEN_FILE)
        solved = _is_solved(settings)
        found = [Evaluation("validation", splits["validation"], scores, description, solved)]
        results = {"validation": found[0].summary(fitted_on)}
        if "test" in data:
            test = sources.decode(data["test"])
            found.append(
                Evaluation("test", test, scores_of(score, fitted.variables, test), description, solved)
            )
            results["test"] = found[1].summary(hashes["pictures"])
        started.write_json(TABLES_FILE, {each.split: each.tables() for each in found} | fitted.tables)
        sections = [*fitted.sections, *figures.of_evaluation(found[-1])]
        return publishing.publish(started, data, results, sections, [_terms(settings, data)])


class Examiner(evaluation.Examiner[Digits]):
    def __init__(self, folder: Folder[Settings]) -> None:
        self._settings, self._description = folder.settings, Description.load(folder.model)
        self._variables, self._seen = folder.model.load_arrays(), seen.read(folder)

    def prepare(self, source: str, default_split: str, wanted: Sequence[str]) -> Dataset:
        return sources.prepare(
            source, default_split, self._description if default_split else None, self._settings.data.columns
        )

    def splits(self, data: Dataset, as_trained: bool) -> Mapping[str, Digits]:
        splits = {name: sources.decode(split) for name, split in data.splits.items()}
        if as_trained and "train" in data and "validation" in data:
            splits |= _learning_splits(self._settings, data)
        elif not data.is_own and "test" not in data:  # IDX files, whose validation split is of our making
            splits = {"train": Digits(*map(np.concatenate, zip(*splits.values(), strict=True)))}
        return splits

    def hashes(self, examples: Digits) -> seen.Hashes:
        return examples.hashes()

    def assess(self, split: str, examples: Digits, as_trained: bool) -> evaluation.Assessment:
        description, is_own_validation = self._description, as_trained and split == "validation"
        digits = conformed(description, examples)
        score = classifier.scorer(self._settings, len(description.labels), description.hidden)
        scores = scores_of(score, self._variables, digits, is_own_validation)
        trained_on = self._seen.get("before_validation" if is_own_validation else "pictures")
        found = Evaluation(split, digits, scores, description, _is_solved(self._settings))
        files = {TABLES_FILE: as_json({split: found.tables()})}
        return evaluation.Assessment(found.summary(trained_on), figures.of_evaluation(found), files)


def _is_solved(settings: Settings) -> bool:
    return not isinstance(settings, NetworkSettings)


def _terms(settings: Settings, data: Dataset) -> str:
    if data.is_own:
        return publishing.OWN_DATA_TERMS
    if settings.data.source == "demo":
        return "Trained on generated digits alone."
    return "Trained on IDX files, whose terms apply. MNIST is by LeCun, Cortes and Burges."


def _learning_splits(settings: Settings, data: Dataset) -> dict[str, Digits]:
    """Train and validation, each cut by the same share to make up `config.data.train_size`."""
    splits = {name: sources.decode(data[name]) for name in ("train", "validation")}
    size, available = settings.data.train_size, len(data["train"]) + len(data["validation"])
    if size > available:
        raise UserError(f"config.data.train_size is {size:,}, but the data has only {available:,}. Lower it.")
    if size in (0, available):
        return splits
    held_out = max(size * len(data["validation"]) // available, 1)
    random = np.random.default_rng(settings.seed)
    return {
        name: digits.take(random.permutation(len(digits.labels))[:count])
        for (name, digits), count in zip(splits.items(), (size - held_out, held_out), strict=True)
    }


def _check_problem(settings: Settings, digits: Digits, classes: np.ndarray) -> None:
    if len(classes) < 2:
        raise UserError(f"Every training picture has the label {classes[0]}. Give at least two classes.")
    width = settings.kernel.features if isinstance(settings, KernelSettings) else digits.pictures[0].size
    # The SVM holds a matrix for each class.
    limit = int(WIDEST_PROBLEM / (len(classes) ** 0.5 if settings.method == "svm" else 1))
    if _is_solved(settings) and width > limit:
        remedy = "Lower config.kernel.features" if settings.method == "kernel" else "Use mnist_kernel.py"
        raise UserError(f"This solver takes {limit:,} features at most, not {width:,}. {remedy}.")


def _solve(started: Folder[Any], fitting: Digits, held_out: Digits, classes: np.ndarray) -> Fitted:
    variables, selection = solving.solve(started.settings, fitting, held_out, len(classes))
    started.model.save_arrays(variables)
    shown = figures.path(selection)
    if started.settings.method != "kernel":
        weights = np.reshape(variables["params"]["weights"], (*fitting.pictures.shape[1:], -1))
        shown.append(figures.linear_weights(np.asarray(weights), classes.tolist()))
    return Fitted(variables, [], {"selection": selection}, shown)


def _descend(started: Folder[Any], fitting: Digits, held_out: Digits, classes: np.ndarray) -> Fitted:
    settings = started.settings
    hidden, tables = list(settings.mlp.hidden) if settings.method == "mlp" else [], {}
    if settings.method == "mlp" and settings.mlp.search.candidates:
        if (started.path / SEARCH_FILE).exists():  # a resumed run must keep its layers
            tables["layer_search"] = started.read_json(SEARCH_FILE)
        else:
            tables["layer_search"] = layer_search.search(settings, fitting, len(classes))
            started.write_json(SEARCH_FILE, tables["layer_search"])
        hidden = tables["layer_search"]["chosen"]
    variables = loop.fit(job.build(settings, fitting, held_out, len(classes), hidden), started)
    return Fitted(variables, hidden, tables, [figures.layer_search(search) for search in tables.values()])
