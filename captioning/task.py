"""Training and evaluating a captioner, from its config."""

from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from captioning.config import default_config
from captioning.data import sources
from captioning.models import saved
from captioning.models.decoders.cells import CELLS
from captioning.models.decoders.recurrent import ATTENTIONS, IMAGE_INPUTS
from captioning.models.encoders import weights
from captioning.models.encoders.spec import SPECS
from captioning.models.features import FrozenEncoder
from captioning.scoring.evaluation import Evaluator, picture_hashes
from captioning.serving.predictor import Captioner
from captioning.text import corpus as corpora
from captioning.text import vocabulary
from captioning.training import fine_tuning, job
from captioning.ui import figures
from common.config import require, require_choice
from common.errors import UserError
from common.runs import report
from common.runs import run as runs
from common.runs.run import Results, Run
from common.system import devices
from common.training import loop


def train(config: ConfigDict, workdir: Path | None = None) -> Results:
    config, fingerprints = ConfigDict(config.to_dict()).lock(), {}
    parent = None
    if config.init_from:
        parent_run = runs.open_run(config.init_from, default_config())
        require(
            config,
            "encoder.weights",
            config.encoder.weights in ("", parent_run.config.encoder.weights),
            "empty, as init_from brings its own encoder",
        )
        fine_tuning.adopt_architecture(config, parent_run)
        parent = saved.read(parent_run)
        fingerprints["earlier run"] = fine_tuning.fingerprint(parent_run)
    _check(config)
    if parent:
        encoder_params = parent.encoder_params
        fingerprints["encoder"] = parent.frozen.fingerprint if parent.frozen else fingerprints["earlier run"]
    else:
        encoder_params, fingerprints["encoder"] = _pretrained_encoder(config.encoder)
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
    if parent:
        seen = {name: np.union1d(hashes, parent.seen[name]) for name, hashes in seen.items()}

    with runs.start(config, workdir, fingerprints) as run:
        saved.write(run, tokenizer, frozen, seen)
        work = job.build_job(
            config, data, corpus, model, encoder_params, frozen, parent.variables if parent else None
        )
        variables = loop.fit(work, run)
        results = {}
        for name in filter(data.__contains__, ("validation", "test")):
            evaluator = Evaluator(data[name], model, tokenizer, frozen)
            assessment = evaluator.assess(variables, seen)
            evaluator.save(run, "captions", assessment)
            results[name] = assessment.metrics
        draws_attention = model.decoder.has_heat_maps and devices.is_lead()
        captioner = Captioner(run.folder) if draws_attention else None
        report.publish(run, results, figures.sections(evaluator.split, assessment, captioner), data.skipped)
    return results


def evaluate(run: Run, split: str | None = None, source: str | None = None) -> Results:
    stored = saved.read(run)
    if source:
        wanted = [split] if split else ["test", "validation"]
        data = sources.prepare(source, run.config.data, wanted, run.unsplit(source, split))
    else:
        data = sources.prepare(run.config.data.source, run.config.data)
        run.check_data(data.fingerprint)
    split = split or ("test" if "test" in data else "validation")
    evaluator = Evaluator(data[split], stored.model, stored.vocabulary, stored.frozen)
    assessment = evaluator.assess(stored.variables, stored.seen)
    evaluator.save(run, run.save_evaluation(split, data[split].fingerprint, assessment.metrics), assessment)
    return {split: assessment.metrics}


def _pretrained_encoder(settings: ConfigDict) -> tuple[Any, str]:
    """The parameters and their fingerprint. Pins `settings.revision`, so that the run can be repeated."""
    name = settings.weights or weights.DEFAULT_WEIGHTS.get(settings.name)
    if not name:
        return None, "none"
    found = weights.locate(name, settings.revision)
    settings.revision = found.revision
    return weights.load(settings.name, found), found.fingerprint


def _check(config: ConfigDict) -> None:
    choices = {
        "encoder.name": SPECS,
        "model.cell": CELLS,
        "model.attention": ATTENTIONS,
        "model.image": IMAGE_INPUTS,
        "data.coco_splits": ("report", "karpathy"),
    }
    lowest = {
        **dict.fromkeys(("encoder.views", "encoder.view_seed", "self_critical.epochs"), 0),
        **dict.fromkeys(("data.min_count", "data.max_words", "data.buckets", "data.demo_scenes"), 1),
        **dict.fromkeys(("model.embedding", "model.hidden", "self_critical.batch_size"), 1),
        "self_critical.samples": 2,
        "encoder.grid": 2 if config.model.attention == "spatial" else 0,
    }
    for key, allowed in choices.items():
        require_choice(config, key, allowed)
    for key, limit in lowest.items():
        require(config, key, config[key] >= limit, f"at least {limit}")
    has_weights = bool(config.encoder.name in weights.DEFAULT_WEIGHTS or config.init_from)
    require(
        config, "encoder.train", config.encoder.train or has_weights, "True, as this encoder starts at random"
    )
    if config.self_critical.epochs:
        devices.check_batch_size(config.self_critical.batch_size, "self_critical.batch_size")
