"""Corpus BLEU (Papineni et al. 2002), as coco-caption computes it."""

import math
from collections.abc import Sequence

import numpy as np
from jaxtyping import Int

from captioning.metrics.ngrams import ReferenceIndex, Tokens, lengths_of


def corpus_bleu(candidates: Sequence[Tokens], references: ReferenceIndex) -> list[float]:
    """BLEU-1 to BLEU-4 of one candidate for each image of the index."""
    lengths = lengths_of(candidates)
    length_ratio = _ratio(lengths.sum(), _closest_lengths(lengths, references).sum())
    brevity_penalty = math.exp(min(0.0, 1 - 1 / length_ratio))
    precisions, scores = [], []
    for counts, matches in references.match(np.arange(len(candidates)), candidates):
        most_in_a_reference = np.zeros(len(counts.count), matches.count.dtype)
        np.maximum.at(most_in_a_reference, matches.entry, matches.count)
        precisions.append(_ratio(np.minimum(counts.count, most_in_a_reference).sum(), counts.count.sum()))
        scores.append(brevity_penalty * math.prod(precisions) ** (1 / len(precisions)))
    return scores


def _closest_lengths(
    lengths: Int[np.ndarray, " image"], references: ReferenceIndex
) -> Int[np.ndarray, " image"]:
    """The length of the reference nearest in length to each candidate; the shorter one in a tie."""
    gaps = np.abs(references.lengths - lengths[references.image_of_reference])
    ranking = np.lexsort((references.lengths, gaps, references.image_of_reference))
    return references.lengths[ranking[references.first_reference]]


def _ratio(numerator: int, denominator: int) -> float:
    """Divides with coco-caption's guards against zero, which show in the scores of very small sets."""
    return float((numerator + 1e-15) / (denominator + 1e-9))
