"""Where settings become data, a model, a run and its scores."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from common.data.dataset import Dataset
from common.errors import UserError
from common.nn.compute import Variables
from common.runs import evaluation, publishing, seen
from common.runs import run as runs
from common.runs.folder import Folder, Metrics, Results
from common.training import loop, optimizers
from svhn.config import Settings
from svhn.data import sources
from svhn.data.photos import Photos, partition
from svhn.models.readers.base import Reader
from svhn.scoring import calibration
from svhn.scoring.evaluation import Evaluation, read_all
from svhn.serving.predictor import CALIBRATION_FILE, NumberPredictor, build_reader
from svhn.training import crop, photo
from svhn.training import report as report_training
from svhn.training.base import Mixture
from svhn.ui import figures

RECIPES = {"report": report_training, "crop": crop, "photo": photo}
SELECTED_BY = {"report": "slot_accuracy", "crop": "sequence_accuracy", "photo": "sequence_accuracy"}
SVHN_TERMS = "Trained on SVHN (Netzer et al. 2011), which is for non-commercial use only."


def train(config: Settings, workdir: Path | None) -> Results:
    data = _prepare(config, config.data.source)
    splits = partition(data, config.data.folds, config.data.fold)
    if config.model.kind == "photo" and not splits["train"].have_boxes():
        raise UserError(
            f"{config.data.source} has no boxes, which finding numbers is learned from. Add the columns "
            "left, top, width and height, or train configs/svhn_crop.py if each picture is a number's crop."
        )
    reader = build_reader(config)
    with runs.start(config, workdir, {"data": data.fingerprint}) as run:
        trained_on = splits["train"].hashes()
        run.save_arrays({"pictures": trained_on}, seen.SEEN_FILE)
        variables = loop.fit(build_job(config, reader, splits), run)
        evaluations = {
            name: Evaluation(photos, read_all(reader, variables, photos), config.max_digits)
            for name, photos in splits.items()
            if name != "train"
        }
        validation = evaluations["validation"]
        weights = calibration.fit([each.evidence for each in validation.readings], validation.correct)
        run.model.write_json(CALIBRATION_FILE, weights)
        evaluations = {name: replace(each, weights=weights) for name, each in evaluations.items()}
        results = {
            name: each.scores() | seen.count(each.photos.hashes(), trained_on, name)
            for name, each in evaluations.items()
        }
        sections = figures.sections(data, splits, evaluations, reader, variables)
        return publishing.publish(run, data, results, sections, [_terms(config, data)])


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
        readings = read_all(reader, self._predictor.variables, examples)
        found = Evaluation(examples, readings, self._settings.max_digits, self._predictor.calibration)
        metrics = found.scores() | seen.count(examples.hashes(), self._trained_on, split)
        return evaluation.Assessment(metrics, figures.of_readings({split: found}, reader))


def _terms(config: Settings, data: Dataset) -> str:
    if config.data.source == "demo":
        return "Trained on generated photos alone."
    return publishing.OWN_DATA_TERMS if "validation" in data else SVHN_TERMS


def build_job(config: Settings, reader: Reader, splits: dict[str, Photos]) -> loop.Job:
    share = config.data.synthetic_share
    # A small set does not wait for thousands of generated photos that it would hardly use.
    pool_size = min(config.data.synthetic_pool, 20 * len(splits["train"]))
    pool = Photos.whole(sources.synthetic(pool_size)) if share else Photos([])
    mixture = Mixture(splits["train"], pool, share, config.batch_size, config.seed)
    recipe = RECIPES[config.model.kind].recipe(reader, mixture)
    steps = mixture.plan.steps(config.epochs)
    phase = loop.Phase(
        recipe.loss,
        optimizers.build(config.optimizer, steps),
        mixture.plan,
        steps,
        recipe.load,
        validate_every=-(-steps // config.validations),
    )

    def validate(variables: Variables) -> Metrics:
        photos = splits["validation"]
        scores = Evaluation(photos, read_all(reader, variables, photos), config.max_digits).scores()
        return {name: scores[name] for name in ("sequence_accuracy", "slot_accuracy")}

    return loop.Job(recipe.initialize, [phase], validate, SELECTED_BY[config.model.kind])


def _prepare(config: Settings, source: str, default_split: str = "") -> Dataset:
    return sources.prepare(source, config.data.extra, config.data.demo_size, default_split)
