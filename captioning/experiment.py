"""Where settings become data, a model, a run and its scores."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from captioning.config import Settings
from captioning.data import sources
from captioning.models import saved
from captioning.models.encoders import weights
from captioning.models.encoders.spec import SPECS
from captioning.models.features import FrozenEncoder
from captioning.scoring.evaluation import Evaluator, picture_hashes
from captioning.serving.predictor import Captioner
from captioning.text import corpus as corpora
from captioning.text import vocabulary
from captioning.training import fine_tuning, job
from captioning.ui import figures
from common.data.dataset import Dataset, Split
from common.errors import UserError
from common.runs import evaluation, publishing
from common.runs import run as runs
from common.runs import seen as seens
from common.runs.folder import Folder, Results
from common.system import devices
from common.training import loop


def train(config: Settings, workdir: Path | None) -> Results:
    fingerprints, parent, parent_seen = {}, None, {}
    if config.init_from:
        earlier = Folder.open(config.init_from, Settings)
        is_same = config.encoder.weights in ("", earlier.settings.encoder.weights)
        config.require("encoder.weights", is_same, "empty, as init_from brings its own encoder")
        config = fine_tuning.adopt_architecture(config, earlier)
        parent, parent_seen = saved.read(earlier.model), seens.read(earlier)
        fingerprints["earlier run"] = fine_tuning.fingerprint(earlier.model)
    _check(config)
    if parent:
        encoder_params = parent.encoder_params
        fingerprints["encoder"] = parent.frozen.fingerprint if parent.frozen else fingerprints["earlier run"]
    else:
        config, encoder_params, fingerprints["encoder"] = _pretrained_encoder(config)
    data = sources.prepare(config.data.source, config.data)
    fingerprints["data"] = data.fingerprint
    if "train" not in data or len(data.splits.get("validation", ())) < 2:
        raise UserError(
            f"{config.data.source} has only these splits: {', '.join(data.splits)}. Training needs a "
            "train split, and two or more validation pictures to choose the model by. "
            "Add them to its split column or, for Flickr8k, add its train and dev lists."
        )
    captions = data["train"].column("captions")
    tokenizer = vocabulary.learn(captions, config.data.min_count, parent.vocabulary.words if parent else ())
    corpus = corpora.build(captions, tokenizer, config.data.max_words)
    model = saved.build_model(config, tokenizer)
    frozen = (
        None
        if config.encoder.train
        else FrozenEncoder(model.extractor, encoder_params, fingerprints["encoder"])
    )
    seen = {"captions": corpus.caption_hashes(), "pictures": picture_hashes(data["train"])}
    seen |= {name: np.union1d(seen[name], hashes) for name, hashes in parent_seen.items()}

    with runs.start(config, workdir, fingerprints) as run:
        run.save_arrays(seen, seens.SEEN_FILE)
        saved.write(run.model, tokenizer, frozen)
        work = job.build_job(
            config, data, corpus, model, encoder_params, frozen, parent.variables if parent else None
        )
        variables = loop.fit(work, run)
        results = {}
        for name in filter(data.__contains__, ("validation", "test")):
            evaluator = Evaluator(data[name], model, tokenizer, frozen)
            assessment = evaluator.assess(variables, seen)
            run.write(f"captions/{name}.json", evaluator.as_coco_results(assessment))
            results[name] = assessment.metrics
        draws_attention = model.decoder.has_heat_maps and devices.is_lead()
        captioner = Captioner(run.model) if draws_attention else None
        sections = figures.sections(evaluator.split, assessment, captioner)
        return publishing.publish(run, data, results, sections, [publishing.OWN_DATA_TERMS])


class Examiner(evaluation.Examiner[Split]):
    def __init__(self, folder: Folder[Settings]) -> None:
        self._settings, self._saved, self._seen = (
            folder.settings,
            saved.read(folder.model),
            seens.read(folder),
        )

    def prepare(self, source: str, default_split: str, wanted: Sequence[str]) -> Dataset:
        return sources.prepare(source, self._settings.data, wanted, default_split)

    def splits(self, data: Dataset, as_trained: bool) -> Mapping[str, Split]:
        return data.splits

    def hashes(self, examples: Split) -> seens.Hashes:
        return picture_hashes(examples)

    def assess(self, split: str, examples: Split, as_trained: bool) -> evaluation.Assessment:
        evaluator = Evaluator(examples, self._saved.model, self._saved.vocabulary, self._saved.frozen)
        found = evaluator.assess(self._saved.variables, self._seen)
        files = {f"{split}.json": evaluator.as_coco_results(found)}
        return evaluation.Assessment(found.metrics, figures.sections(examples, found, None), files)


def _pretrained_encoder(config: Settings) -> tuple[Settings, Any, str]:
    """The settings with the revision pinned, the parameters, and their fingerprint."""
    name = config.encoder.weights or weights.DEFAULT_WEIGHTS.get(config.encoder.name)
    if not name:
        return config, None, "none"
    found = weights.locate(name, config.encoder.revision)
    pinned = config.updated({"encoder.revision": found.revision})
    return pinned, weights.load(config.encoder.name, found), found.fingerprint


def _check(config: Settings) -> None:
    config.require("encoder.name", config.encoder.name in SPECS, f"one of {', '.join(SPECS)}")
    has_weights = bool(config.encoder.name in weights.DEFAULT_WEIGHTS or config.init_from)
    config.require(
        "encoder.train", config.encoder.train or has_weights, "True, as this encoder starts at random"
    )
