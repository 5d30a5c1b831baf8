"""`evaluate`: choosing the pictures to score a stored model on, and keeping the outcome."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Generic, NamedTuple, Protocol, Self, TypeVar

import numpy as np
from jaxtyping import Int

from common.data.dataset import Dataset
from common.errors import UserError
from common.runs import publishing, report, seen
from common.runs.folder import RESULTS_FILE, Folder, Metrics, Results, as_json
from common.runs.glossary import Glossary
from common.runs.run import DEFAULT_PARENT
from common.system.progress import log

EVALUATIONS_FOLDER = "evaluations"
FEWEST_RECOGNISED = 0.9  # people delete a few pictures


class Takeable(Protocol):
    def take(self, rows: Int[np.ndarray, " some"]) -> Self: ...


Examples = TypeVar("Examples", bound=Takeable)


class Assessment(NamedTuple):
    metrics: Metrics
    sections: Sequence[report.Section]
    files: Mapping[str, bytes] = {}


class Examiner(ABC, Generic[Examples]):
    """A task's part in `evaluate`, for one stored model."""

    @abstractmethod
    def prepare(self, source: str, default_split: str, wanted: Sequence[str]) -> Dataset:
        """A source that names no splits goes whole into `default_split` or, if that is empty, is split.

        Only the first of the `wanted` splits that the source has is needed. If none is given, all are.
        """

    @abstractmethod
    def splits(self, data: Dataset, as_trained: bool) -> Mapping[str, Examples]:
        """With `as_trained`, divided as for this model's training. Otherwise nothing is held out."""

    @abstractmethod
    def hashes(self, examples: Examples) -> seen.Hashes: ...

    @abstractmethod
    def assess(self, split: str, examples: Examples, as_trained: bool) -> Assessment: ...


def evaluate(folder: Folder[Any], examiner: Examiner[Any], split: str | None, source: str | None) -> Results:
    own = folder.settings.data.source
    if not (source or folder.is_run):
        raise UserError(f"{folder.path} holds a model alone, with no data of its own. Give a --source.")
    wanted = [split] if split else ["test", "validation"]
    is_own = source and Path(own).is_absolute() and Path(source).expanduser().resolve() == Path(own).resolve()
    is_resplit = not source or bool(is_own and split)
    if source and not is_resplit:
        data = examiner.prepare(source, split or "test", wanted)
    else:
        data = examiner.prepare(source or own, "", ())
    is_same = data.fingerprint == folder.manifest.get("fingerprints", {}).get("data")
    splits = examiner.splits(data, is_same or is_resplit or (split == "validation" and split not in data))
    if list(splits) == ["train"]:  # a folder of any name is stored as that, but here it is what to test on
        splits = {wanted[0]: splits["train"]}
    name = next(filter(splits.__contains__, wanted), None)
    if name is None:
        raise UserError(f"The data has no {' or '.join(wanted)} split. It has: {', '.join(splits)}.")
    examples = splits[name]
    if is_resplit and not is_same:
        _check_recognisable(folder, [examiner.hashes(each) for each in splits.values()], name, bool(source))
        if name != "train":
            examples = examples.take(
                _new_rows(examiner.hashes(examples), seen.read(folder)["pictures"], name)
            )
    assessment = examiner.assess(name, examples, is_same)
    results = {name: assessment.metrics | dict(data.counts.get(name, {}))}
    title = f"{folder.settings.task}: {folder.settings.name} on {Path(source or own).name}"
    glossary = Glossary(folder.settings)
    page = [
        report.scores_table(results, glossary),
        *assessment.sections,
        *publishing.about_data(data, glossary),
    ]
    files = {
        publishing.REPORT_FILE: report.render(title, page),
        **assessment.files,
        RESULTS_FILE: as_json(results),
    }
    _keep(folder, f"{name}-{data.fingerprint[:8]}", files)
    return results


def _check_recognisable(run: Folder[Any], hashes: Sequence[seen.Hashes], split: str, is_asked: bool) -> None:
    """Runs of format 1 were split by another rule. An edited picture could not be told from a new one."""
    is_old = run.manifest["format_version"] == 1
    found = np.isin(seen.read(run)["pictures"], np.concatenate(hashes)).mean()
    # They also ignored colour profiles. A fine-tuned run has the hashes of other data besides.
    if is_old and found < FEWEST_RECOGNISED and not getattr(run.settings, "init_from", ""):
        raise UserError(
            f"Only {found:.0%} of the pictures that this run was trained on can be recognised, so they "
            f"cannot be kept out of {split}. Train it again, or give a --source that it has not seen."
        )
    if not (is_asked or (is_old and found == 1)):
        source = run.settings.data.source
        raise UserError(
            f"The data in {source} has changed since this run was trained. "
            f"To score it as it is now, pass --source={source} --split={split}."
        )


def _new_rows(pictures: seen.Hashes, trained_on: seen.Hashes, split: str) -> Int[np.ndarray, " new"]:
    rows = np.flatnonzero(~np.isin(pictures, trained_on))
    if not len(rows):
        raise UserError(
            f"The run was trained on every picture that is now in {split}. Give another --source."
        )
    left_out = len(pictures) - len(rows)
    log.warning("The data is not as it was in training. Left out of %s, as trained on: %d", split, left_out)
    return rows


def _keep(folder: Folder[Any], name: str, files: Mapping[str, bytes]) -> None:
    """In the run. A model folder is left as it came, and a run may be read-only; the scores count anyway."""
    # Models share names, and whoever made this one could have given it a path as its name.
    model = f"{Path(folder.settings.name).name}-{folder.model.digest()[:8]}"
    elsewhere = (DEFAULT_PARENT / EVALUATIONS_FOLDER / model).absolute()
    for parent in [folder.path / EVALUATIONS_FOLDER, elsewhere][not folder.is_run :]:
        try:
            for file, content in files.items():
                replace(folder, path=parent / name).write(file, content)
        except OSError as error:
            log.warning("Could not write in %s: %s.", parent, error.strerror)
        else:
            log.info("Evaluation saved in %s", parent / name)
            return
