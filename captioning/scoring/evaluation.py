"""Captioning every picture of a split, and scoring the captions."""

import json
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from captioning import metrics
from captioning.data import inputs
from captioning.data.coco_json import typed_id
from captioning.data.feature_cache import encoder_batch_size
from captioning.models.captions import Caption, read
from captioning.models.decoding import Captions
from captioning.models.features import FrozenEncoder
from captioning.models.model import Model
from captioning.scoring import checks
from captioning.text.tokenizer import Tokenizer
from common.data.dataset import Split
from common.nn.compute import Variables
from common.runs import seen, uncertainty
from common.runs.folder import Metrics
from common.system.inference import map_examples
from common.system.progress import log


class Assessment(NamedTuple):
    metrics: Metrics
    captions: list[Caption]
    ciders: Float[np.ndarray, " picture"]


class Evaluator:
    def __init__(
        self, split: Split, model: Model, tokenizer: Tokenizer, frozen: FrozenEncoder | None
    ) -> None:
        self.split, self.model, self.tokenizer = split, model, tokenizer
        self.scorer = metrics.Scorer(split.column("captions"))
        self._load = inputs.for_evaluation(split, model.extractor.spec, frozen.encoding if frozen else None)
        self._batch_size = (
            model.decoder.decoding_batch_size * jax.local_device_count() if frozen else encoder_batch_size()
        )

    def caption(self, variables: Variables) -> list[Caption]:
        def generate(batch: Any) -> Captions:
            captions = self.model.generate(variables, batch)
            return captions._replace(attention=None)  # it is large, and not needed

        return read(map_examples(generate, self._load, len(self.split), self._batch_size), self.tokenizer)

    def scores(self, captions: list[Caption]) -> Metrics:
        return self.scorer.score([caption.text for caption in captions])

    def assess(self, variables: Variables, trained_on: dict[str, seen.Hashes]) -> Assessment:
        """The scores, with the checks that tell whether to believe them."""
        captions = self.caption(variables)
        texts, found = [caption.text for caption in captions], self.scores(captions)
        ciders = self.scorer.image_ciders(texts)
        if reason := self.scorer.why_no_cider:
            log.warning(reason)
            found["why_no_cider"] = reason
        else:
            found["cider_low"], found["cider_high"] = uncertainty.bootstrap_interval(ciders)
            found["cider_shuffled"] = checks.shuffled_cider(texts, self.scorer)
            found["confidence_gap"] = checks.confidence_gap([each.confidence for each in captions], ciders)
        words = [self.tokenizer.scored_words(caption.ids) for caption in captions]
        ended = np.array([not caption.cut_off for caption in captions])
        found |= checks.caption_checks(words, ended, trained_on.get("captions"))
        found |= seen.count(picture_hashes(self.split), trained_on.get("pictures"), self.split.name)
        return Assessment(found, captions, ciders)

    def as_coco_results(self, assessment: Assessment) -> bytes:
        """COCO's results format, with each picture's own score."""
        ids = list(map(typed_id, self.split.column("id")))
        ciders = (
            [None] * len(ids) if assessment.metrics["cider"] is None else assessment.ciders.round(5).tolist()
        )
        results = [
            {"image_id": id_, **caption.row(), "cider": cider}
            for id_, caption, cider in zip(ids, assessment.captions, ciders, strict=True)
        ]
        # ASCII with escapes, because COCO's own tools open the file in the locale's encoding.
        return json.dumps(results, indent=1).encode("ascii")


def picture_hashes(split: Split) -> seen.Hashes:
    return np.array([int(content, 16) for content in split.column("content")], np.uint64)
