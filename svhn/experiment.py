"""Where settings become data, a model, a run and its scores."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from common.data.dataset import Dataset
from common.errors import UserError
from common.runs import evaluation, publishing, seen
from common.runs import run as runs
from common.runs.folder import Folder, Results
from common.runs.manifest import TERMS_FILE
from common.training import loop
from svhn.config import USUAL_DIGITS, Settings
from svhn.data import sources
from svhn.data.photos import Photos, partition
from svhn.scoring import calibration
from svhn.scoring.evaluation import evaluate
from svhn.serving.predictor import CALIBRATION_FILE, NumberPredictor, build_reader
from svhn.training import digit_limit, fine_tuning, job
from svhn.ui import figures

SVHN_TERMS = "Trained on SVHN (Netzer et al. 2011), which is for non-commercial use only."


def train(settings: Settings, workdir: Path | None) -> Results:
    parent = fine_tuning.read_parent(settings.init_from) if settings.init_from else None
    if parent:
        settings = parent.lend_architecture(settings)
    data = _prepare(settings, settings.data.source)
    splits = partition(data, settings.data.folds, settings.data.fold)
    if settings.model.kind == "photo" and not splits["train"].have_boxes():
        raise UserError(
            f"{settings.data.source} has no boxes, which finding numbers is learned from. Add the columns "
            "left, top, width and height, or train configs/svhn_crop.py if each picture is a number's crop."
        )
    least = max(parent.settings.digit_limit if parent else 0, USUAL_DIGITS)
    settings = digit_limit.settle(settings, splits["train"], data.is_own, workdir, least)
    fingerprints = {"data": data.fingerprint} | ({"earlier run": parent.fingerprint} if parent else {})
    terms = list(dict.fromkeys([*(parent.terms if parent else ()), _terms(settings, data)]))
    reader = build_reader(settings)
    with runs.start(settings, workdir, fingerprints) as run:
        trained_on = splits["train"].hashes()
        if parent and parent.trained_on is not None:
            trained_on = np.union1d(trained_on, parent.trained_on)
        run.save_arrays({"pictures": trained_on}, seen.SEEN_FILE)
        run.model.write_json(TERMS_FILE, terms)
        variables = loop.fit(
            job.build_job(settings, reader, splits, parent.variables if parent else None), run
        )
        held_out = {name: photos for name, photos in splits.items() if name != "train"}
        evaluations = {name: evaluate(reader, variables, photos) for name, photos in held_out.items()}
        validation = evaluations["validation"]
        weights = calibration.fit([each.evidence for each in validation.readings], validation.true_claims)
        run.model.write_json(CALIBRATION_FILE, weights)
        evaluations = {name: replace(each, weights=weights) for name, each in evaluations.items()}
        results = {
            name: each.scores() | seen.count(held_out[name].hashes(), trained_on, name)
            for name, each in evaluations.items()
        }
        sections = figures.sections(data, splits, evaluations, reader, variables)
        return publishing.publish(run, data, results, sections, terms)


class Examiner(evaluation.Examiner[Photos]):
    def __init__(self, folder: Folder[Settings]) -> None:
        self._settings, self._predictor = folder.settings, NumberPredictor(folder.model)
        self._trained_on = seen.read(folder).get("pictures")

    def prepare(self, source: str, default_split: str, wanted: Sequence[str]) -> Dataset:
        return _prepare(self._settings, source, default_split)

    def splits(self, data: Dataset, as_trained: bool) -> Mapping[str, Photos]:
        if as_trained:
            return partition(data, self._settings.data.folds, self._settings.data.fold)
        return {name: Photos.whole(stored) for name, stored in data.splits.items()}

    def hashes(self, examples: Photos) -> seen.Hashes:
        return examples.hashes()

    def assess(self, split: str, examples: Photos, as_trained: bool) -> evaluation.Assessment:
        reader = self._predictor.reader
        found = evaluate(reader, self._predictor.variables, examples, self._predictor.calibration)
        metrics = found.scores() | seen.count(examples.hashes(), self._trained_on, split)
        return evaluation.Assessment(metrics, figures.of_readings({split: found}, reader))


def _terms(settings: Settings, data: Dataset) -> str:
    if settings.data.source == "demo":
        return "Trained on generated photos, which come with no terms."
    return publishing.OWN_DATA_TERMS if data.is_own else SVHN_TERMS


def _prepare(settings: Settings, source: str, default_split: str = "") -> Dataset:
    return sources.prepare(
        source, settings.data.extra, settings.data.demo_size, default_split, settings.data.columns
    )
