"""Where settings become data, a model, a run and its scores."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from common.data import images
from common.data.dataset import Dataset
from common.errors import UserError
from common.nn.compute import Variables
from common.runs import evaluation, publishing, report, run, seen
from common.runs.folder import Folder, Results, as_json
from common.runs.manifest import TERMS_FILE
from common.system.progress import log, some_of
from common.training import loop
from mnist.config import KernelSettings, NetworkSettings, PhotoSettings, Settings
from mnist.data import sources
from mnist.data.description import Description, are_framed, background
from mnist.data.framing import CANVAS
from mnist.data.own import NULL
from mnist.data.sources import Digits
from mnist.models import classifier, finding
from mnist.scoring import metrics
from mnist.scoring.evaluation import Evaluation, conformed, scores_of
from mnist.training import fine_tuning, job, layer_search, photo_job, solving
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
    parent, fingerprints = fine_tuning.read(settings), {}
    if parent:
        settings = settings.updated({"photo.width": parent.width})
        fingerprints["earlier run"] = parent.fingerprint
    is_photo = isinstance(settings, PhotoSettings)
    data = sources.prepare(settings.data.source, columns=settings.data.columns, keep_photos=is_photo)
    splits = _learning_splits(settings, data)
    classes = _classes(settings, splits)
    if _has_canvases(data) and splits["train"].pictures.any((1, 2)).mean() < 0.5 and not is_photo:
        raise UserError(
            "The labels are numbers, but most training pictures do not show one digit. "
            "For pictures of other things, name the classes with words."
        )
    fitting, held_out = (
        Digits(pictures, np.searchsorted(classes, labels.astype(classes.dtype)))
        for pictures, labels in splits.values()
    )

    with run.start(settings, workdir, fingerprints | {"data": data.fingerprint}) as started:
        if isinstance(settings, PhotoSettings):
            practice = photo_job.build(settings, fitting, held_out, parent.variables if parent else None)
            fitted = Fitted(loop.fit(practice, started), [], {}, [])
        else:
            fitted = (_solve if _is_solved(settings) else _descend)(started, fitting, held_out, classes)
        scorer = classifier.scorer(settings, len(classes), fitted.hidden)
        score = partial(scores_of, settings, scorer, fitted.variables)
        scores = score(held_out, is_own_validation=True)
        temperature = metrics.fit_temperature(scores, held_out.labels)
        description = _describe(settings, fitting.pictures, classes, fitted.hidden, temperature)
        description.save(started.model)
        fitted_on = fitting.hashes()  # a solver's final model has seen the validation pictures too
        if parent and parent.seen:
            fitted_on = np.union1d(fitted_on, parent.seen["pictures"])
        hashes = {"pictures": np.append(fitted_on, held_out.hashes()) if _is_solved(settings) else fitted_on}
        started.save_arrays(hashes | {"before_validation": fitted_on}, seen.SEEN_FILE)
        solved = _is_solved(settings)
        found = [Evaluation("validation", splits["validation"], scores, description, solved)]
        results = {"validation": found[0].summary(fitted_on)}
        if "test" in data:
            test = _decode(settings, data, "test")
            found.append(Evaluation("test", test, score(test), description, solved))
            results["test"] = found[1].summary(hashes["pictures"])
        started.write_json(TABLES_FILE, {each.split: each.tables() for each in found} | fitted.tables)
        sections = [*fitted.sections, *figures.of_evaluation(found[-1])]
        terms = list(dict.fromkeys([*(parent.terms if parent else ()), *_terms(settings, data)]))
        started.model.write_json(TERMS_FILE, terms)
        return publishing.publish(started, data, results, sections, terms)


class Examiner(evaluation.Examiner[Digits]):
    def __init__(self, folder: Folder[Settings]) -> None:
        self._settings, self._description = folder.settings, Description.load(folder.model)
        self._variables, self._seen = folder.model.load_arrays(), seen.read(folder)
        self._is_first_format = folder.manifest["format_version"] == 1

    def prepare(self, source: str, default_split: str, wanted: Sequence[str]) -> Dataset:
        description, columns = self._description if default_split else None, self._settings.data.columns
        data = sources.prepare(source, default_split, description, columns, self._description.finds_digits)
        is_own = Path(source).expanduser().resolve() == Path(self._settings.data.source).resolve()
        if self._is_first_format and _has_canvases(data):
            self._seen = {}  # its hashes are of frames that were made in another way
            if is_own:
                raise UserError(
                    "An earlier release framed this run's pictures, so those that it was trained on cannot "
                    "be recognised. Train it again, or give a --source that it has not seen."
                )
        return data

    def splits(self, data: Dataset, as_trained: bool) -> Mapping[str, Digits]:
        splits = {name: _decode(self._settings, data, name) for name in data.splits}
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
        scores = scores_of(self._settings, score, self._variables, digits, is_own_validation)
        trained_on = self._seen.get("before_validation" if is_own_validation else "pictures")
        found = Evaluation(split, digits, scores, description, _is_solved(self._settings))
        files = {TABLES_FILE: as_json({split: found.tables()})}
        return evaluation.Assessment(found.summary(trained_on), figures.of_evaluation(found), files)


def _is_solved(settings: Settings) -> bool:
    return not isinstance(settings, NetworkSettings)


def _describe(
    settings: Settings, pictures: np.ndarray, classes: np.ndarray, hidden: list[int], temperature: float
) -> Description:
    if isinstance(settings, PhotoSettings):
        # Ever new scenes keep it calibrated. A temperature fitted on MNIST would make it too sure.
        return Description([*range(10), None], [CANVAS, CANVAS], False, [], temperature=1.0, dark=None)
    shape = list(pictures.shape[1:])
    return Description(
        classes.tolist(), shape, are_framed(pictures), hidden, temperature, background(pictures)
    )


def _terms(settings: Settings, data: Dataset) -> list[str]:
    terms = [_data_terms(settings, data)]
    if isinstance(settings, PhotoSettings):
        terms.append(
            "Also trained on generated scenes, with the DejaVu, STIX and Computer Modern fonts of matplotlib."
        )
    return terms


def _data_terms(settings: Settings, data: Dataset) -> str:
    if data.is_own:
        return publishing.OWN_DATA_TERMS
    if settings.data.source == "demo":
        return "Trained on generated digits alone."
    return "Trained on IDX files, whose terms apply. MNIST is by LeCun, Cortes and Burges."


def _has_canvases(data: Dataset) -> bool:
    """People's pictures of digits are stored so. For all but the photo network, they must be framed."""
    return data.is_own and images.load(next(iter(data.splits.values()))[0]["image"]).image.size == (
        CANVAS,
        CANVAS,
    )


def _decode(settings: Settings, data: Dataset, split: str) -> Digits:
    digits = sources.decode(data[split])
    if isinstance(settings, PhotoSettings) or not _has_canvases(data):
        return digits
    frames = finding.frames(finding.look(digits.pictures))
    if missed := np.sum(~frames.any((1, 2))):
        log.warning("No digit was found in %d of the %d %s pictures.", missed, len(frames), split)
    return Digits(frames, digits.labels)


def _learning_splits(settings: Settings, data: Dataset) -> dict[str, Digits]:
    """Train and validation, each cut by the same share to make up `config.data.train_size`."""
    splits = {name: _decode(settings, data, name) for name in ("train", "validation")}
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


def _classes(settings: Settings, splits: Mapping[str, Digits]) -> np.ndarray:
    """The label of each column of scores. Refuses a problem that the method cannot take."""
    digits, classes = splits["train"], np.unique(np.concatenate([each.labels for each in splits.values()]))
    if isinstance(settings, PhotoSettings):
        known = np.array([*range(10), NULL])
        if others := np.setdiff1d(classes.astype(str), known).tolist():
            raise UserError(
                f"mnist_photo.py takes the labels 0 to 9 and {NULL}, not {some_of(others)}. Use mnist_cnn.py."
            )
        return known
    if len(classes) < 2:
        raise UserError(f"Every training picture has the label {classes[0]}. Give at least two classes.")
    width = settings.kernel.features if isinstance(settings, KernelSettings) else digits.pictures[0].size
    # The SVM holds a matrix for each class.
    limit = int(WIDEST_PROBLEM / (len(classes) ** 0.5 if settings.method == "svm" else 1))
    if _is_solved(settings) and width > limit:
        remedy = "Lower config.kernel.features" if settings.method == "kernel" else "Use mnist_kernel.py"
        raise UserError(f"This solver takes {limit:,} features at most, not {width:,}. {remedy}.")
    return classes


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
