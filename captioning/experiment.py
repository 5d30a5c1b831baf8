"""Where settings become data, a model, a run and its scores."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from captioning.config import READY, READY_FOLDER, Settings
from captioning.data import inputs, sources, terms
from captioning.models import saved
from captioning.models.encoders import weights
from captioning.models.encoders.spec import EncoderSpec
from captioning.models.features import FrozenEncoder
from captioning.models.smolvlm import SmolVLM
from captioning.scoring.evaluation import Evaluator, picture_hashes
from captioning.serving.predictor import Captioner
from captioning.text import corpus as corpora
from captioning.text import vocabulary
from captioning.text.tokenizer import Tokenizer
from captioning.training import fine_tuning, job, rehearsal
from captioning.ui import figures
from common.data.dataset import Dataset, Split
from common.errors import UserError
from common.runs import evaluation, manifest, publishing
from common.runs import run as runs
from common.runs import seen as seens
from common.runs.folder import Folder, Results
from common.system import devices
from common.training import loop


class _Encoder(NamedTuple):
    spec: EncoderSpec
    params: Any  # None if it starts at random
    fingerprint: str
    terms: list[str]
    base: SmolVLM | None = None  # the whole model, if its language model is to be adapted


def train(settings: Settings, workdir: Path | None) -> Results:
    fingerprints, parent, parent_seen, subjects = {}, None, {}, {}
    if settings.init_from:
        earlier = Folder.open(READY_FOLDER if settings.init_from == READY else settings.init_from, Settings)
        is_same = settings.encoder.weights in ("", earlier.settings.encoder.weights)
        settings.require("encoder.weights", is_same, "empty, as init_from brings its own encoder")
        settings = fine_tuning.adopt_architecture(settings, earlier)
        parent, parent_seen = saved.read(earlier.model), seens.read(earlier)
        subjects = rehearsal.read(earlier.model)
        fingerprints["earlier run"] = earlier.model.weights_digest()
        encoder = _Encoder(
            parent.model.extractor.spec,
            parent.encoder_params,
            parent.frozen.fingerprint if parent.frozen else fingerprints["earlier run"],
            publishing.read_terms(earlier.model),
            parent.base,
        )
    else:
        needs_regions = not settings.is_adapter and saved.build_decoder(settings, 1).needs_regions
        settings.require("encoder.grid", settings.encoder.grid >= 2 or not needs_regions, "at least 2")
        settings, encoder = _pretrained_encoder(settings)
    fingerprints["encoder"] = encoder.fingerprint
    data = sources.prepare(settings.data.source, settings.data)
    fingerprints["data"] = data.fingerprint
    if "train" not in data or len(data.splits.get("validation", ())) < 2:
        raise UserError(
            f"{settings.data.source} has only these splits: {', '.join(data.splits)}. Training needs a "
            "train split, and two or more validation pictures to choose the model by. "
            "Add them to its split column or, for Flickr8k, add its train and dev lists."
        )
    data = _limited(data, settings.data.limit)
    settings = fine_tuning.with_epochs(settings, len(data["train"]))
    captions, base = data["train"].column("captions"), encoder.base
    tokenizer = _tokenizer(settings, captions, base, parent)
    usual = corpora.USUAL_MAX_SUBWORDS if base else corpora.USUAL_MAX_WORDS
    usual = parent.model.decoding.max_words if parent else usual
    limit = settings.data.max_words or _fixed_limit(workdir) or (0 if data.is_own else usual)
    corpus = corpora.build(captions, tokenizer, limit, at_least=max(usual, corpora.USUAL_MAX_WORDS))
    phrase = corpus.no_repeat_ngram(settings.no_repeat_ngram)
    settings = settings.updated({"data.max_words": corpus.max_words, "no_repeat_ngram": phrase})
    model = saved.build_model(settings, encoder.spec, tokenizer, base)
    frozen = (
        None
        if settings.encoder.train
        else FrozenEncoder(model.extractor, encoder.params, encoder.fingerprint)
    )
    data_terms = publishing.OWN_DATA_TERMS if data.is_own else terms.of_published(settings.data.source)
    all_terms = list(dict.fromkeys([*encoder.terms, data_terms]))
    seen = {"captions": corpus.caption_hashes(), "pictures": picture_hashes(data["train"])}
    seen |= {name: np.union1d(seen[name], hashes) for name, hashes in parent_seen.items()}

    with runs.start(settings, workdir, fingerprints) as run:
        run.save_arrays(seen, seens.SEEN_FILE)
        saved.write(run.model, encoder.spec, tokenizer, frozen, all_terms, base)
        work = job.build_job(
            settings,
            data,
            corpus,
            model,
            encoder.params,
            frozen,
            parent.learned if parent else None,
            base,
            subjects,
        )
        if base and frozen and not (parent or data.is_own):  # a model folder shows nothing of private photos
            load = inputs.for_evaluation(data["train"], encoder.spec, frozen.encoding)
            subjects = rehearsal.summarise(load, len(data["train"]))
        if subjects:
            run.model.save_arrays(subjects, rehearsal.SUBJECTS_FILE)
        variables = loop.fit(work, run)
        results = {}
        for name in filter(data.__contains__, ("validation", "test")):
            evaluator = Evaluator(data[name], model, tokenizer, frozen)
            assessment = evaluator.assess(variables, seen)
            run.write(f"captions/{name}.json", evaluator.as_coco_results(assessment))
            results[name] = dict(assessment.metrics)
        results["validation"]["training_captions_cut"] = corpus.cut
        draws_attention = model.decoder.has_heat_maps and devices.is_lead()
        captioner = Captioner(run.model) if draws_attention else None
        sections = figures.sections(evaluator.split, assessment, captioner)
        return publishing.publish(run, data, results, sections, all_terms)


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


def _limited(data: Dataset, limit: int) -> Dataset:
    """Evenly spaced pictures, since a source may be in order of subject."""
    fewer = {
        name: split.take(np.arange(limit) * len(split) // limit)
        for name, split in data.splits.items()
        if 0 < limit < len(split)
    }
    return replace(data, splits={**data.splits, **fewer})


def _tokenizer(
    settings: Settings, captions: Sequence[Sequence[str]], base: SmolVLM | None, parent: saved.Saved | None
) -> Tokenizer:
    if base:
        return base.tokenizer(settings.data.sentences)
    known = parent.vocabulary.words if parent and isinstance(parent.vocabulary, vocabulary.Vocabulary) else ()
    return vocabulary.learn(captions, settings.data.min_count, known)


def _fixed_limit(workdir: Path | None) -> int:
    """A run of the first format resumes with the limit that it has, which did not follow the data."""
    if not (workdir and (workdir / manifest.CONFIG_FILE).is_file()):
        return 0
    run = Folder.open(workdir, Settings)
    return run.settings.data.max_words if run.manifest["format_version"] == 1 else 0


def _pretrained_encoder(settings: Settings) -> tuple[Settings, _Encoder]:
    """With the revision pinned in the settings."""
    wanted = settings.encoder
    spec, params, source, licence = weights.pretrained(
        wanted.name, wanted.weights, wanted.revision, wanted.options
    )
    if source is None:
        settings.require("encoder.train", wanted.train, "True, as this encoder starts at random")
        jax.eval_shape(spec.initialize, jax.random.key(0))  # finds its mistakes before the data is prepared
        return settings, _Encoder(spec, None, "none", [])
    under = f"the licence {licence}" if licence else "their own licence"
    base = SmolVLM(source) if settings.is_adapter else None
    part, params = ("frozen", base.encoder_params(spec)) if base else ("encoder's", params)
    notice = f"Its {part} weights come from `{source.name or source.path.name}`, under {under}."
    pinned = settings.updated({"encoder.revision": source.revision})
    return pinned, _Encoder(spec, params, source.fingerprint, [notice], base)
