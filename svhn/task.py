"""Where an SVHN config becomes data, a model and a run."""

from dataclasses import replace
from pathlib import Path

from ml_collections import ConfigDict

from common.data.dataset import Dataset
from common.errors import UserError
from common.runs import report, seen
from common.runs import run as runs
from common.runs.run import Metrics, Results, Run, Variables
from common.training import loop, optimizers
from svhn import config as settings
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


def train(config: ConfigDict, workdir: Path | None = None) -> Results:
    settings.check(config)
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
        run.write_json(CALIBRATION_FILE, weights)
        evaluations = {name: replace(each, weights=weights) for name, each in evaluations.items()}
        results = {
            name: each.scores() | seen.count(each.photos.hashes(), trained_on, name)
            for name, each in evaluations.items()
        }
        sections = figures.sections(data, splits, evaluations, reader, variables)
        report.publish(run, results, sections, data.skipped)
    return results


def evaluate(run: Run, split: str | None = None, source: str | None = None) -> Results:
    config, predictor = run.config, NumberPredictor(run)
    data = _prepare(config, source or config.data.source, run.unsplit(source, split))
    if source and (split != "validation" or "validation" in data):  # nothing is held out of other data
        splits = {name: Photos.whole(stored) for name, stored in data.splits.items()}
        # A folder of any name is stored as `train`, but here it is what to test on.
        if list(splits) == ["train"]:
            splits = {split or "test": splits.popitem()[1]}
        split = split or next(filter(splits.__contains__, ("test", "validation", *splits)))
    else:
        if not source:
            run.check_data(data.fingerprint)
        splits = partition(data, config.data.folds, config.data.fold)
        split = split or ("test" if "test" in splits else "validation")
    if split not in splits:
        raise UserError(f"The data has no {split!r} split. It has: {', '.join(splits)}.")
    readings = read_all(predictor.reader, predictor.variables, splits[split])
    evaluation = Evaluation(splits[split], readings, config.max_digits, predictor.calibration)
    trained_on = run.load_arrays(seen.SEEN_FILE)["pictures"]
    results = {split: evaluation.scores() | seen.count(splits[split].hashes(), trained_on, split)}
    folder = run.save_evaluation(split, data.fingerprint, results[split])
    page = [report.scores_table(results), *figures.of_readings({split: evaluation}, predictor.reader)]
    run.write(f"{folder}/report.html", report.render(f"svhn: {config.name} on {split}", page).encode())
    return results


def build_job(config: ConfigDict, reader: Reader, splits: dict[str, Photos]) -> loop.Job:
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


def _prepare(config: ConfigDict, source: str, unsplit: str = "") -> Dataset:
    return sources.prepare(source, config.data.extra, config.data.demo_size, unsplit)
