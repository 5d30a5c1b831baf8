"""Where settings become data, a model, a run and its scores."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from common.data.dataset import Dataset
from common.errors import UserError
from common.nn.compute import Variables
from common.runs import evaluation, publishing, report, run, seen
from common.runs.folder import Folder, Metrics, Results, as_json
from common.system import devices
from common.system.parallel import thread_map
from common.training import loop
from mnist.config import KernelSettings, NetworkSettings, Settings
from mnist.data import sources
from mnist.data.card import Card, are_framed, has_dark_rim
from mnist.data.sources import Digits
from mnist.models import classifier
from mnist.models.classifier import Scorer
from mnist.scoring import metrics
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


class Assessment(NamedTuple):
    metrics: Metrics
    tables: dict[str, Any]
    sections: list[report.Section]


def train(config: Settings, workdir: Path | None) -> Results:
    data = sources.prepare(config.data.source)
    splits = _learning_splits(config, data)
    classes = np.unique(np.concatenate([digits.labels for digits in splits.values()]))
    _check_problem(config, splits["train"], classes)
    fitting, held_out = (
        Digits(pictures, np.searchsorted(classes, labels)) for pictures, labels in splits.values()
    )

    with run.start(config, workdir, {"data": data.fingerprint}) as started:
        fitted = (_solve if _is_solved(config) else _descend)(started, fitting, held_out, classes)
        score = classifier.scorer(config, len(classes), fitted.hidden)
        scores = _scores(score, fitted.variables, held_out, is_own_validation=True)
        card = Card(
            labels=classes.tolist(),
            shape=list(fitting.pictures.shape[1:]),
            framed=are_framed(fitting.pictures),
            dark=has_dark_rim(fitting.pictures),
            hidden=fitted.hidden,
            temperature=metrics.fit_temperature(scores, held_out.labels),
        )
        card.save(started.model)
        fitted_on = fitting.hashes()  # a solver's final model has seen the validation pictures too
        hashes = {"pictures": np.append(fitted_on, held_out.hashes()) if _is_solved(config) else fitted_on}
        started.save_arrays(hashes | {"before_validation": fitted_on}, seen.SEEN_FILE)
        found = {"validation": _assess(config, card, "validation", splits["validation"], scores, fitted_on)}
        if "test" in data:
            test = sources.decode(data["test"])
            scores = _scores(score, fitted.variables, test)
            found["test"] = _assess(config, card, "test", test, scores, hashes["pictures"])
        started.write_json(
            TABLES_FILE, {split: about.tables for split, about in found.items()} | fitted.tables
        )
        results = {split: about.metrics for split, about in found.items()}
        sections = [*fitted.sections, *found.get("test", found["validation"]).sections]
        return publishing.publish(started, data, results, sections, [_terms(config, data)])


class Examiner(evaluation.Examiner[Digits]):
    def __init__(self, folder: Folder[Settings]) -> None:
        self._settings, self._card = folder.settings, Card.load(folder.model)
        self._variables, self._seen = folder.model.load_arrays(), seen.read(folder)

    def prepare(self, source: str, default_split: str, wanted: Sequence[str]) -> Dataset:
        return sources.prepare(source, default_split, self._card if default_split else None)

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
        card, is_own_validation = self._card, as_trained and split == "validation"
        digits = _conformed(card, examples)
        score = classifier.scorer(self._settings, len(card.labels), card.hidden)
        scores = _scores(score, self._variables, digits, is_own_validation)
        trained_on = self._seen.get("before_validation" if is_own_validation else "pictures")
        found = _assess(self._settings, card, split, digits, scores, trained_on)
        return evaluation.Assessment(
            found.metrics, found.sections, {TABLES_FILE: as_json({split: found.tables})}
        )


def _is_solved(config: Settings) -> bool:
    return not isinstance(config, NetworkSettings)


def _terms(config: Settings, data: Dataset) -> str:
    if data.is_own:
        return publishing.OWN_DATA_TERMS
    if config.data.source == "demo":
        return "Trained on generated digits alone."
    return "Trained on IDX files, whose terms apply. MNIST is by LeCun, Cortes and Burges."


def _learning_splits(config: Settings, data: Dataset) -> dict[str, Digits]:
    """Train and validation, each cut by the same share to make up `config.data.train_size`."""
    splits = {name: sources.decode(data[name]) for name in ("train", "validation")}
    size, available = config.data.train_size, len(data["train"]) + len(data["validation"])
    if size > available:
        raise UserError(f"config.data.train_size is {size:,}, but the data has only {available:,}. Lower it.")
    if size in (0, available):
        return splits
    held_out = max(size * len(data["validation"]) // available, 1)
    random = np.random.default_rng(config.seed)
    return {
        name: digits.take(random.permutation(len(digits.labels))[:count])
        for (name, digits), count in zip(splits.items(), (size - held_out, held_out), strict=True)
    }


def _check_problem(config: Settings, digits: Digits, classes: np.ndarray) -> None:
    if len(classes) < 2:
        raise UserError(f"Every training picture has the label {classes[0]}. Give at least two classes.")
    width = config.kernel.features if isinstance(config, KernelSettings) else digits.pictures[0].size
    # The SVM holds a matrix for each class.
    limit = int(WIDEST_PROBLEM / (len(classes) ** 0.5 if config.method == "svm" else 1))
    if _is_solved(config) and width > limit:
        remedy = "Lower config.kernel.features" if config.method == "kernel" else "Use mnist_kernel.py"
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
    config = started.settings
    hidden, tables = list(config.mlp.hidden) if config.method == "mlp" else [], {}
    if config.method == "mlp" and config.mlp.search.candidates:
        if (started.path / SEARCH_FILE).exists():  # a resumed run must keep its layers
            tables["layer_search"] = started.read_json(SEARCH_FILE)
        else:
            tables["layer_search"] = layer_search.search(config, fitting, len(classes))
            started.write_json(SEARCH_FILE, tables["layer_search"])
        hidden = tables["layer_search"]["chosen"]
    variables = loop.fit(job.build(config, fitting, held_out, len(classes), hidden), started)
    return Fitted(variables, hidden, tables, [figures.layer_search(search) for search in tables.values()])


def _scores(
    score: Scorer, variables: Variables, digits: Digits, is_own_validation: bool = False
) -> np.ndarray:
    """A solver's final model has seen the validation pictures, so the fit before it answers for those."""
    if is_own_validation and "held_out" in variables:
        variables = variables | {"params": variables["held_out"]}
    return classifier.score_all(score, devices.replicate_locally(variables), digits.pictures)


def _conformed(card: Card, digits: Digits) -> Digits:
    """Pictures of another size or kind are treated as `predict` would treat them."""
    if card.suits(digits.pictures):
        return digits
    conformed = thread_map(card.conform_or_blank, map(Image.fromarray, digits.pictures))
    return Digits(np.stack(list(conformed)), digits.labels)


def _assess(
    config: Settings,
    card: Card,
    split: str,
    digits: Digits,
    scores: np.ndarray,
    trained_on: seen.Hashes | None,
) -> Assessment:
    classes, one_against_rest = np.array(card.labels), _is_solved(config)
    tables = metrics.tables(scores, digits.labels, classes, one_against_rest)
    mistakes = figures.worst_mistakes(
        split, digits, metrics.probabilities(scores, card.temperature), card.labels
    )
    return Assessment(
        metrics.summary(scores, digits.labels, classes, card.temperature, one_against_rest)
        | seen.count(digits.hashes(), trained_on, split),
        tables,
        [*figures.error_tables(split, tables, one_against_rest), mistakes],
    )
