"""Where a config becomes data, a fitted model and a report."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from ml_collections import ConfigDict
from PIL import Image

from common.data.dataset import Dataset
from common.errors import UserError
from common.runs import report, run, seen
from common.runs.run import Metrics, Results, Run, Variables
from common.system import devices
from common.system.parallel import thread_map
from common.training import loop
from mnist.config import SOLVED, check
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


def train(config: ConfigDict, workdir: Path | None = None) -> Results:
    check(config)
    data = sources.prepare(config.data.source)
    splits = _learning_splits(config, data)
    classes = np.unique(np.concatenate([digits.labels for digits in splits.values()]))
    _check_problem(config, splits["train"], classes)
    fitting, held_out = (
        Digits(pictures, np.searchsorted(classes, labels)) for pictures, labels in splits.values()
    )

    with run.start(config, workdir, {"data": data.fingerprint}) as started:
        fitted = (_solve if config.method in SOLVED else _descend)(started, fitting, held_out, classes)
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
        card.save(started)
        fitted_on = fitting.hashes()  # a solver's final model has seen the validation pictures too
        hashes = {
            "pictures": np.append(fitted_on, held_out.hashes()) if config.method in SOLVED else fitted_on
        }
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
        report.publish(
            started,
            results,
            [*fitted.sections, *found.get("test", found["validation"]).sections],
            data.skipped,
        )
    return results


def evaluate(opened: Run, split: str | None = None, source: str | None = None) -> Results:
    config, card = opened.config, Card.load(opened)
    if source:
        data = sources.prepare(source, opened.unsplit(source, split), card)
    else:
        data = sources.prepare(config.data.source)
        opened.check_data(data.fingerprint)
    is_own = data.fingerprint == opened.manifest["fingerprints"]["data"]
    split = split or ("test" if "test" in data else "validation" if is_own else "all")
    if is_own and split in ("train", "validation"):
        digits = _learning_splits(config, data)[split]
    else:
        parts = [sources.decode(data[name]) for name in (sorted(data.splits) if split == "all" else [split])]
        digits = _conformed(card, Digits(*map(np.concatenate, zip(*parts, strict=True))))

    score = classifier.scorer(config, len(card.labels), card.hidden)
    is_own_validation = is_own and split == "validation"
    scores = _scores(score, opened.load_arrays(), digits, is_own_validation)
    trained_on = opened.load_arrays(seen.SEEN_FILE)["before_validation" if is_own_validation else "pictures"]
    found = _assess(config, card, split, digits, scores, trained_on)
    folder = opened.save_evaluation(split, data.fingerprint, found.metrics)
    opened.write_json(f"{folder}/{TABLES_FILE}", {split: found.tables})
    page = [report.Table("Scores", ["", split], [*found.metrics.items()]), *found.sections]
    title = f"mnist: {config.name} on {source or config.data.source}"
    opened.write(f"{folder}/report.html", report.render(title, page).encode())
    return {split: found.metrics}


def _learning_splits(config: ConfigDict, data: Dataset) -> dict[str, Digits]:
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


def _check_problem(config: ConfigDict, digits: Digits, classes: np.ndarray) -> None:
    if len(classes) < 2:
        raise UserError(f"Every training picture has the label {classes[0]}. Give at least two classes.")
    width = config.kernel.features if config.method == "kernel" else digits.pictures[0].size
    # The SVM holds a matrix for each class.
    limit = int(WIDEST_PROBLEM / (len(classes) ** 0.5 if config.method == "svm" else 1))
    if config.method in SOLVED and width > limit:
        remedy = "Lower config.kernel.features" if config.method == "kernel" else "Use mnist_kernel.py"
        raise UserError(f"This solver takes {limit:,} features at most, not {width:,}. {remedy}.")


def _solve(started: Run, fitting: Digits, held_out: Digits, classes: np.ndarray) -> Fitted:
    variables, selection = solving.solve(started.config, fitting, held_out, len(classes))
    started.save_arrays(variables)
    shown = figures.path(selection)
    if started.config.method != "kernel":
        weights = np.reshape(variables["params"]["weights"], (*fitting.pictures.shape[1:], -1))
        shown.append(figures.linear_weights(np.asarray(weights), classes.tolist()))
    return Fitted(variables, [], {"selection": selection}, shown)


def _descend(started: Run, fitting: Digits, held_out: Digits, classes: np.ndarray) -> Fitted:
    config = started.config
    hidden, tables = list(config.mlp.hidden) if config.method == "mlp" else [], {}
    if config.method == "mlp" and config.mlp.search.candidates:
        if (started.folder / SEARCH_FILE).exists():  # a resumed run must keep its layers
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
    config: ConfigDict, card: Card, split: str, digits: Digits, scores: np.ndarray, trained_on: seen.Hashes
) -> Assessment:
    classes, one_against_rest = np.array(card.labels), config.method in SOLVED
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
