"""Signs of captions that score well for the wrong reasons."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float, UInt64

from captioning.metrics import Scorer
from captioning.text.corpus import Words, hash_captions

# Articles, conjunctions, and prepositions that do not also serve as adverbs ("sits down", "walks by").
DANGLING_WORDS = frozenset(
    word
    for group in (
        "a an the and or",
        "of with in on at to for from into onto toward towards near beside among",
    )
    for word in group.split()
)


def caption_checks(
    captions: Sequence[Words],
    ended: Bool[np.ndarray, " picture"],
    training: UInt64[np.ndarray, " captions"] | None,
) -> dict[str, float | None]:
    """Shares of the captions."""
    return {
        "distinct": len(set(map(tuple, captions))) / len(captions),
        "copied": None if training is None else float(np.isin(hash_captions(captions), training).mean()),
        "cut_off": float(1 - ended.mean()),
        "dangling": float(np.mean([not DANGLING_WORDS.isdisjoint(words[-1:]) for words in captions])),
    }


def confidence_gap(confidences: Sequence[float], ciders: Float[np.ndarray, " picture"]) -> float:
    """How far the surer half of the captions scores above the other."""
    unsure, sure = np.array_split(ciders[np.argsort(confidences, kind="stable")], 2)
    return float(sure.mean() - unsure.mean())


def shuffled_cider(captions: Sequence[str], scorer: Scorer) -> float:
    """The score if every picture had been swapped for another: what the language alone is worth."""
    cycle = np.random.default_rng(0).permutation(len(captions))
    successor = np.roll(cycle, 1)[np.argsort(cycle)]
    return float(scorer.image_ciders([captions[index] for index in successor]).mean())
