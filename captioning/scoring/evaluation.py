"""Captioning every picture of a split, and scoring the captions."""

import json
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float

from captioning import metrics
from captioning.data import inputs
from captioning.models.features import FrozenEncoder, encoder_batch_size
from captioning.models.model import Model
from captioning.scoring import checks
from captioning.text.vocabulary import END, Vocabulary, join_words
from common.data.dataset import Split
from common.runs import seen, uncertainty
from common.runs.run import Metrics, Run, Variables
from common.system.inference import map_examples
from common.system.progress import log

DECODING_BATCH_SIZE = 250  # for each device


class Written(NamedTuple):
    words: list[list[str]]
    ended: Bool[np.ndarray, " picture"]

    @property
    def texts(self) -> list[str]:
        return [join_words(words) for words in self.words]


class Assessment(NamedTuple):
    metrics: Metrics
    captions: list[str]
    ciders: Float[np.ndarray, " picture"]


class Evaluator:
    def __init__(
        self, split: Split, model: Model, vocabulary: Vocabulary, frozen: FrozenEncoder | None
    ) -> None:
        self.split, self.model, self.vocabulary = split, model, vocabulary
        self._scorer = metrics.Scorer(split.column("captions"))
        self._load = inputs.for_evaluation(split, model.extractor.spec, frozen)
        self._batch_size = DECODING_BATCH_SIZE * jax.local_device_count() if frozen else encoder_batch_size()

    def caption(self, variables: Variables) -> Written:
        generate = partial(self.model.generate, variables)
        tokens = map_examples(
            lambda batch: generate(batch).tokens, self._load, len(self.split), self._batch_size
        )
        return Written([self.vocabulary.decode(ids) for ids in tokens], (tokens == END).any(axis=1))

    def scores(self, written: Written) -> Metrics:
        return self._scorer.score(written.texts)

    def assess(self, variables: Variables, trained_on: dict[str, seen.Hashes]) -> Assessment:
        """The scores, with the checks that tell whether to believe them."""
        written = self.caption(variables)
        captions, found = written.texts, self.scores(written)
        ciders = self._scorer.image_ciders(captions)
        if found["cider"] is None:
            log.warning(
                "CIDEr is undefined for a single picture: it weighs words by their rarity in the set."
            )
        else:
            found["cider_low"], found["cider_high"] = uncertainty.bootstrap_interval(ciders)
            found["cider_shuffled"] = checks.shuffled_cider(captions, self._scorer)
        found |= checks.caption_checks(written.words, written.ended, trained_on["captions"])
        found |= seen.count(picture_hashes(self.split), trained_on["pictures"], self.split.name)
        return Assessment(found, captions, ciders)

    def save(self, run: Run, subfolder: str, assessment: Assessment) -> None:
        """COCO's results format, with each picture's own score."""
        ids = [
            int(id_) if id_.isdecimal() and id_ == str(int(id_)) else id_ for id_ in self.split.column("id")
        ]
        ciders = [None] if assessment.metrics["cider"] is None else assessment.ciders.round(5).tolist()
        results = [
            {"image_id": id_, "caption": caption, "cider": cider}
            for id_, caption, cider in zip(ids, assessment.captions, ciders, strict=True)
        ]
        # ASCII with escapes, because COCO's own tools open the file in the locale's encoding.
        run.write(f"{subfolder}/{self.split.name}.json", json.dumps(results, indent=1).encode("ascii"))


def picture_hashes(split: Split) -> seen.Hashes:
    return np.array([int(content, 16) for content in split.column("content")], np.uint64)
